//! Enums whose variants have fixed names in JSON, in SQL and on the command line.

/// A word that names none of an enum's variants.
#[derive(Debug, thiserror::Error)]
#[error("expected one of {}", .0.join(", "))]
pub struct UnknownName(pub &'static [&'static str]);

/// Declares an enum with `name`, `Display`, `FromStr` and serde support from one list of names.
#[macro_export]
macro_rules! named {
    ($(#[$meta:meta])* $vis:vis enum $type:ident {
        $($(#[$variant_meta:meta])* $variant:ident = $name:literal,)+
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        $vis enum $type {
            $($(#[$variant_meta])* #[serde(rename = $name)] $variant,)+
        }

        impl $type {
            /// Every variant of this release.
            $vis const ALL: &[Self] = &[$(Self::$variant),+];

            /// The name used in JSON and on the command line.
            $vis const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", "enum": [$($name),+]})
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::UnknownName;

            fn from_str(word: &str) -> std::result::Result<Self, Self::Err> {
                $(if word.eq_ignore_ascii_case($name) {
                    return Ok(Self::$variant);
                })+
                Err($crate::UnknownName(&[$($name),+]))
            }
        }
    };
}
