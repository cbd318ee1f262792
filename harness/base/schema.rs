//! The JSON Schemas of the values that files share.

use schemars::{Schema, json_schema};

/// Gives a schema to a type whose form in a file is not its form in Rust.
#[macro_export]
macro_rules! described {
    ($($type:ty: $name:literal => $schema:expr,)*) => {$(
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                $name.into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                let describe: fn(&mut schemars::SchemaGenerator) -> schemars::Schema = $schema;
                describe(generator)
            }
        }
    )*};
}

described! {
    crate::values::Format: "Format" => |_| json_schema!({"description": "The version of the format.", "const": 1}),
    crate::values::RevisedFormat: "RevisedFormat" => |_| json_schema!({"description": "The version of the format.", "enum": [1, 2]}),
    crate::values::Name: "Name" => |_| json_schema!({"type": "string", "minLength": 1, "maxLength": 200}),
    crate::values::Pattern: "Pattern" => |_| json_schema!({"description": "A regular expression.", "type": "string"}),
    crate::values::Period: "Duration" => |_| text_or_number("Such as 500ms, 10s or 2m."),
    crate::values::Share: "Rate" => |_| text_or_number("Such as 5% or 0.05."),
    crate::version::Range: "Versions" => |_| text_or_number("Such as \">=3.9,<3.14\" or \"3.14\"."),
}

fn text_or_number(description: &str) -> Schema {
    json_schema!({"description": description, "type": ["string", "number"]})
}
