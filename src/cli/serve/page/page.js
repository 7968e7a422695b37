// Fetches the page again every second, and changes only what differs, so that scrolling, a selection and a click all survive.

/**
 * @param {Node} shown
 * @param {Node} wanted
 * @returns {void}
 */
function update(shown, wanted) {
  if (shown.isEqualNode(wanted)) return;
  if (!(shown instanceof Element && wanted instanceof Element) || shown.nodeName !== wanted.nodeName) {
    shown.parentNode?.replaceChild(wanted, shown);
    return;
  }
  for (const name of shown.getAttributeNames()) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  const old = [...shown.childNodes];
  const children = [...wanted.childNodes];
  children.forEach((child, at) => {
    const twin = old[at];
    if (twin) update(twin, child);
    else shown.append(child);
  });
  for (const child of old.slice(children.length)) child.remove();
}

/** @returns {Promise<boolean>} Whether the server has answered. */
async function refresh() {
  try {
    // `location.href` may hold a password, which `fetch` refuses.
    const response = await fetch(location.origin + location.pathname + location.search);
    const wanted = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
    const shown = document.querySelector("main");
    if (shown && wanted) update(shown, wanted);
    return wanted !== null;
  } catch {
    return false;
  }
}

document.querySelector(".node.chosen")?.scrollIntoView({ block: "nearest", inline: "center" });
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, 1000));
  if (!document.hidden) document.getElementById("offline")?.toggleAttribute("hidden", await refresh());
}
