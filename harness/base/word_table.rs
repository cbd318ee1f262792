//! Declares an enum together with the words for each of its variants, so that neither can be added without the other.

#[macro_export]
macro_rules! word_table {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $words:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize, serde::Serialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum $name {
            $($variant,)*
        }

        impl $name {
            #[allow(dead_code, reason = "only the tables that version 1 of a file can hold are searched")]
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn words(self) -> &'static str {
                match self {
                    $(Self::$variant => $words,)*
                }
            }
        }
    };
}
