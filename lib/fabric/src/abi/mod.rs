//! The part of libfabric's ABI that a provider needs, under the names of its headers, so that building needs none of
//! them. The layouts are those of version 1.17; later versions only add fields at the ends. A test has the C compiler
//! check every size, offset and value.

/// Declares C structures, and lists what C must say about their layouts.
macro_rules! structures {
    ($(struct $name:ident { $($field:ident: $type:ty,)* })*) => {
        $(#[repr(C)] pub struct $name { $(pub $field: $type,)* })*

        #[cfg(test)]
        pub(super) const LAYOUTS: &[(&str, u64)] = &[$(
            (concat!("sizeof(struct ", stringify!($name), ")"), size_of::<$name>() as u64),
            $((
                concat!("offsetof(struct ", stringify!($name), ", ", stringify!($field), ")"),
                std::mem::offset_of!($name, $field) as u64,
            ),)*
        )*];
    };
}

/// Declares constants, and lists them.
macro_rules! constants {
    ($($type:ty { $($name:ident = $value:expr,)* })*) => {
        $($(pub const $name: $type = $value;)*)*

        #[cfg(test)]
        pub(super) const VALUES: &[(&str, u64)] = &[$($((stringify!($name), $name as u64),)*)*];
    };
}

mod attributes;
mod constants;
mod objects;
mod one_sided;

pub use attributes::*;
pub use constants::*;
pub use objects::*;
pub use one_sided::*;

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    #[test]
    fn everything_agrees_with_the_headers() {
        let headers =
            ["fabric", "fi_atomic", "fi_cm", "fi_domain", "fi_endpoint", "fi_errno", "fi_tagged", "providers/fi_prov"];
        let mut source: String = headers.map(|name| format!("#include <rdma/{name}.h>\n")).concat();
        for (expression, ours) in
            [super::attributes::LAYOUTS, super::objects::LAYOUTS, super::one_sided::LAYOUTS, super::constants::VALUES]
                .concat()
        {
            let expression = expression.replace("r#", "");
            let relation = if expression.starts_with("sizeof") {
                "(FI_MAJOR_VERSION > 1 || FI_MINOR_VERSION > 17) && theirs > ours ? 1 : theirs == ours"
            } else {
                "theirs == ours"
            };
            let check = relation.replace("theirs", &expression).replace("ours", &format!("{ours}ull"));
            source += &format!("_Static_assert({check}, \"{expression}\");\n");
        }
        let mut compiler =
            Command::new("cc").args(["-fsyntax-only", "-w", "-xc", "-"]).stdin(Stdio::piped()).spawn().unwrap();
        compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
        assert!(compiler.wait().unwrap().success(), "this test needs libfabric's headers (Debian: libfabric-dev)");
    }
}
