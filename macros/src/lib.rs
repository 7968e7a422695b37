//! The `#[ripple]` attribute. Use it through the `millpond` crate.

use proc_macro::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{Error, ItemFn, LitStr, Path, Token, bracketed};

/// Marks an `async fn(Pond) -> Result<(), E>` as one step of a pond, for `pond!` to find. The function stays callable.
///
/// - `parents = [a, b]` makes it run after those ripples, which are named by their functions.
/// - `name = "…"` calls it something other than its function, which keeps its `read_delta` positions across a rename.
#[proc_macro_attribute]
pub fn ripple(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let function = proc_macro2::TokenStream::from(item);
    // The function is kept beside an error, so that its callers do not fail too.
    let registration = register(arguments.into(), function.clone()).unwrap_or_else(Error::into_compile_error);
    quote!(#function #registration).into()
}

fn register(arguments: proc_macro2::TokenStream, function: proc_macro2::TokenStream) -> syn::Result<proc_macro2::TokenStream> {
    let signature = syn::parse2::<ItemFn>(function)?.sig;
    if signature.asyncness.is_none()
        || signature.inputs.len() != 1
        || signature.receiver().is_some()
        || !signature.generics.params.is_empty()
    {
        return Err(Error::new_spanned(signature, "a ripple is `async fn name(pond: Pond) -> Result<()>`"));
    }
    let (mut name, mut parents) = (signature.ident.unraw().to_string(), Vec::new());
    let options = syn::meta::parser(|option| {
        if option.path.is_ident("name") {
            name = option.value()?.parse::<LitStr>()?.value();
        } else if option.path.is_ident("parents") {
            let value = option.value()?;
            let content;
            bracketed!(content in value);
            parents.extend(content.parse_terminated(Path::parse_mod_style, Token![,])?);
        } else {
            return Err(option.error("a ripple takes `parents = [..]` and `name = \"..\"`"));
        }
        Ok(())
    });
    options.parse2(arguments)?;

    let function = &signature.ident;
    let ripple = quote_spanned!(signature.span()=> ::millpond::Ripple::new(#name, #function));
    let labels = parents.iter().map(|parent| parent.to_token_stream().to_string().replace(' ', ""));
    Ok(quote! {
        ::millpond::__private::submit! {
            ::millpond::__private::Registration { module: ::core::module_path!(), ripple: || #ripple #(.__parent(#labels, #parents))* }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(arguments: proc_macro2::TokenStream, function: proc_macro2::TokenStream) -> String {
        register(arguments, function).unwrap_err().to_string()
    }

    #[test]
    fn a_wrong_signature_is_refused() {
        for function in [
            quote!(
                fn a(p: Pond) {}
            ),
            quote!(
                async fn a() {}
            ),
            quote!(
                async fn a<T>(p: T) {}
            ),
            quote!(
                async fn a(self) {}
            ),
        ] {
            assert!(refusal(quote!(), function).starts_with("a ripple is `async fn"));
        }
    }

    #[test]
    fn an_unknown_option_is_refused() {
        assert!(
            refusal(
                quote!(parent = [b]),
                quote!(
                    async fn a(p: Pond) {}
                )
            )
            .contains("`parents = [..]`")
        );
    }
}
