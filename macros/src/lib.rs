//! The `#[ripple]` and `#[puddle]` attributes. Use them through the `millpond` crate.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{Error, ItemFn, LitStr, Path, ReturnType, Signature, Token, bracketed};

/// Marks an `async fn(Pond) -> Result<(), E>` as one step of a pond, for `pond!` to find. The function stays callable.
///
/// - `parents = [a, b]` makes it run after those ripples, which are named by their functions.
/// - `name = "…"` calls it something other than its function, which keeps its `read_delta` positions across a rename.
/// - `always_run` makes its whole pond execute on every run, even if no source has changed.
#[proc_macro_attribute]
pub fn ripple(arguments: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    register(item, "a ripple is `async fn name(pond: Pond) -> Result<()>`", |signature| add_ripple(arguments.into(), signature))
}

/// Marks an `async fn(Puddle) -> Result<T, E>` as the stand-in for `"source.table"`, or for a whole `"source"`, for `pond!`
/// to find. `T` is the table's rows, a `PathBuf` of files, or `()`. The function stays callable.
#[proc_macro_attribute]
pub fn puddle(arguments: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    register(item, "a puddle is `async fn name(puddle: Puddle) -> Result<_>`", |signature| {
        let usage =
            |error: Error| Error::new(error.span(), "a puddle names what it stands in for, as in `#[puddle(\"shop.product\")]`");
        let (target, function) = (syn::parse::<LitStr>(arguments).map_err(usage)?, &signature.ident);
        Ok(quote_spanned!(function.span()=> |code| code.with_puddle(#target, #function)))
    })
}

/// `add` gives a closure that adds the function to a `PondCode`.
fn register(
    item: proc_macro::TokenStream,
    usage: &str,
    add: impl FnOnce(&Signature) -> syn::Result<TokenStream>,
) -> proc_macro::TokenStream {
    let function = TokenStream::from(item);
    let add = signature(function.clone(), usage).and_then(|signature| add(&signature));
    // The function is kept beside an error, so that its callers do not fail too.
    let registration = add.map_or_else(Error::into_compile_error, |add| {
        quote!(
            ::millpond::__private::submit! { ::millpond::__private::Registration { module: ::core::module_path!(), add: #add } }
        )
    });
    quote!(#function #registration).into()
}

/// An error points at the part that is wrong.
fn signature(function: TokenStream, usage: &str) -> syn::Result<Signature> {
    let signature = syn::parse2::<ItemFn>(function).map_err(|error| Error::new(error.span(), usage))?.sig;
    let (span, fault) = match &signature {
        Signature { asyncness: None, fn_token, .. } => (fn_token.span, "is not async"),
        Signature { generics, .. } if !generics.params.is_empty() => (generics.params.span(), "is generic"),
        _ if let Some(receiver) = signature.receiver() => (receiver.span(), "is a method"),
        Signature { inputs, paren_token, .. } if inputs.len() != 1 => (paren_token.span.join(), "does not take one argument"),
        Signature { output: ReturnType::Default, ident, .. } => (ident.span(), "returns nothing"),
        _ => return Ok(signature),
    };
    Err(Error::new(span, format!("{usage}, and this {fault}")))
}

fn add_ripple(arguments: TokenStream, signature: &Signature) -> syn::Result<TokenStream> {
    let (mut name, mut parents, mut always_run) = (signature.ident.unraw().to_string(), Vec::new(), None);
    let options = syn::meta::parser(|option| {
        if option.path.is_ident("name") {
            name = option.value()?.parse::<LitStr>()?.value();
        } else if option.path.is_ident("always_run") {
            always_run = Some(quote!(.always_run()));
        } else if option.path.is_ident("parents") {
            let value = option.value()?;
            let content;
            bracketed!(content in value);
            parents.extend(content.parse_terminated(Path::parse_mod_style, Token![,])?);
        } else {
            return Err(option.error("a ripple takes `parents = [..]`, `name = \"..\"` and `always_run`"));
        }
        Ok(())
    });
    options.parse2(arguments)?;

    let function = &signature.ident;
    if let Some(itself) = parents.iter().find(|parent| parent.is_ident(function)) {
        return Err(Error::new_spanned(itself, "a ripple cannot be its own parent"));
    }
    let ripple = quote_spanned!(function.span()=> ::millpond::Ripple::new(#name, #function));
    let labels = parents.iter().map(|parent| parent.to_token_stream().to_string().replace(' ', ""));
    Ok(quote!(|code| code.with_ripple(#ripple #(.__parent(#labels, #parents))* #always_run)))
}
