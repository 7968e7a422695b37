//! DataFusion compares and hashes functions, and most hold a closure that allows neither.

/// Makes a type equal to another, and hashes it, by some of its fields.
#[macro_export]
macro_rules! identified_by {
    ($type:ty: $first:ident $(, $field:ident)*) => {
        impl PartialEq for $type {
            fn eq(&self, other: &Self) -> bool {
                self.$first == other.$first $(&& self.$field == other.$field)*
            }
        }

        impl Eq for $type {}

        impl std::hash::Hash for $type {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                std::hash::Hash::hash(&self.$first, state);
            }
        }
    };
}
