//! The catalog and the fixtures are embedded, and cargo does not otherwise notice a new file among them.

fn main() {
    println!("cargo::rerun-if-changed=scenarios");
    println!("cargo::rerun-if-changed=fixtures");
}
