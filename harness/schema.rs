//! JSON Schemas of the YAML formats, for editors. They come from the types that read the files.

use crate::expectations;
use crate::scenario::ScenarioFile;
use crate::subject::Manifest;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Of {
    Scenario,
    Manifest,
    Expectations,
}

impl Of {
    pub fn text(self) -> String {
        // Editors know this draft best.
        let generator = SchemaSettings::draft07().into_generator();
        let schema = match self {
            Self::Scenario => generator.into_root_schema_for::<ScenarioFile>(),
            Self::Manifest => generator.into_root_schema_for::<Manifest>(),
            Self::Expectations => generator.into_root_schema_for::<expectations::Expectations>(),
        };
        format!("{:#}\n", schema.as_value())
    }
}

/// For a type whose form in a file is not its form in Rust.
macro_rules! described {
    ($($type:ty: $name:literal => $schema:expr,)*) => {$(
        impl JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                $name.into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                let describe: fn(&mut SchemaGenerator) -> Schema = $schema;
                describe(generator)
            }
        }
    )*};
}

described! {
    crate::values::Format: "Format" => |_| json_schema!({"description": "The version of the format.", "const": 1}),
    crate::values::RevisedFormat: "RevisedFormat" => |_| json_schema!({"description": "The version of the format.", "enum": [1, 2]}),
    crate::model::Fault: "Fault" => |_| json_schema!({"description": "As `--update-expectations` writes it.", "type": ["string", "object"]}),
    crate::values::Name: "Name" => |_| json_schema!({"type": "string", "minLength": 1, "maxLength": 200}),
    crate::values::Pattern: "Pattern" => |_| json_schema!({"description": "A regular expression.", "type": "string"}),
    crate::values::Period: "Duration" => |_| text_or_number("Such as 500ms, 10s or 2m."),
    crate::values::Share: "Rate" => |_| text_or_number("Such as 5% or 0.05."),
    crate::version::Range: "Versions" => |_| text_or_number("Such as \">=3.9,<3.14\" or \"3.14\"."),
    crate::interpreter::Requirement: "Package" => |_| json_schema!({"description": "Such as polars or \"numpy<2\".", "type": "string"}),
    expectations::Kind: "Kind" => |_| json_schema!({"type": "string", "pattern": "^(static|shared)(\\+[a-z-]+)*$"}),
    crate::subject::Decoder: "Output" => |generator| json_schema!({"anyOf": [{"type": "string"}, generator.subschema_for::<crate::subject::Rules>()]}),
}

fn text_or_number(description: &str) -> Schema {
    json_schema!({"description": description, "type": ["string", "number"]})
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case(Of::Scenario, "scenario")]
    #[case(Of::Manifest, "manifest")]
    #[case(Of::Expectations, "expectations")]
    fn the_stored_schemas_are_current(#[case] of: Of, #[case] name: &str) {
        let stored = std::fs::read_to_string(format!("{}/schemas/{name}.json", env!("CARGO_MANIFEST_DIR"))).unwrap();
        assert!(stored == of.text(), "run `cargo run -- schema {name} > schemas/{name}.json`");
    }
}
