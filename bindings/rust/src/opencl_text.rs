//! The OpenCL C that safe code may compile for a CPU. Such a platform loads the result into this process at once,
//! which runs its constructors. So the text must have no way to declare one: not by name, by assembly or by a
//! pragma, and not through pasted tokens, an included file or the platform's own macros.

use crate::error::{Error, ErrorKind, Result};

const DIRECTIVES: [&str; 10] =
    ["define", "undef", "if", "ifdef", "ifndef", "elif", "else", "endif", "error", "pragma"];
const PRAGMAS: [&str; 3] = ["OPENCL", "unroll", "nounroll"];
const REFUSED: [&str; 6] = ["constructor", "destructor", "ifunc", "section", "init_priority", "asm"];
/// The only names that may start with an underscore: the rest are the compiler's and the linker's.
const RESERVED: [&str; 17] = [
    "__kernel",
    "__global",
    "__local",
    "__constant",
    "__private",
    "__generic",
    "__read_only",
    "__write_only",
    "__read_write",
    "__attribute__",
    "__restrict",
    "__inline",
    "__VA_ARGS__",
    "__FILE__",
    "__LINE__",
    "__OPENCL_VERSION__",
    "__OPENCL_C_VERSION__",
];

/// With continued lines joined, and a space for each comment.
fn without_comments(text: &str) -> String {
    let mut joined = String::new();
    for line in text.replace("\r\n", "\n").split(['\n', '\r']) {
        match line.trim_end_matches([' ', '\t', '\x0B', '\x0C']).strip_suffix('\\') {
            Some(start) => joined += start,
            None => joined.extend([line, "\n"]),
        }
    }
    let (mut code, mut quote) = (String::new(), None);
    let mut rest = joined.chars();
    while let Some(next) = rest.next() {
        let after = rest.as_str();
        if quote.is_none() && next == '/' && after.starts_with(['/', '*']) {
            let end = if after.starts_with('/') {
                after.find('\n')
            } else {
                after[1..].find("*/").map(|at| at + 3)
            };
            rest = after[end.unwrap_or(after.len())..].chars();
            code.push(' ');
            continue;
        }
        code.push(next);
        match (quote, next) {
            (Some(_), '\\') if !after.starts_with('\n') => code.extend(rest.next()),
            (Some(open), _) if next == open || next == '\n' => quote = None,
            (None, '"' | '\'') => quote = Some(next),
            _ => {}
        }
    }
    code
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
        .filter(|word| !word.is_empty())
}

/// The first thing in a line that is not allowed.
fn doubt(line: &str) -> Option<&str> {
    let is_refused =
        |word: &&str| REFUSED.contains(word) || (word.starts_with('_') && !RESERVED.contains(word));
    if let Some(found) =
        ["##", "%:"].into_iter().find(|mark| line.contains(mark)).or_else(|| words(line).find(is_refused))
    {
        return Some(found);
    }
    let (before, directive) = line.split_once('#')?;
    let mut parts = words(directive);
    match parts.next()? {
        _ if words(before).next().is_some() => None,
        "pragma" => parts.next().filter(|kind| !PRAGMAS.contains(kind)),
        name => (!DIRECTIVES.contains(&name)).then_some(name),
    }
}

pub(crate) fn check_loads_quietly(source: &str, options: &[&str]) -> Result<()> {
    let refuse = |found: &str| {
        let message = format!(
            "on a CPU, OpenCL C with {found:?} could run code as it is compiled; pass it to native_kernel_unchecked"
        );
        Err(Error::new(ErrorKind::Invalid, message))
    };
    // An option can include a file, or choose C++, whose variables have constructors.
    if let Some(option) = options.iter().find(|option| option.contains("-include") || option.contains("++")) {
        return refuse(option);
    }
    // The library writes the definitions in front of the source, where a comment could hide from this.
    let definitions = options.iter().map(|option| option.trim().trim_start_matches("-D"));
    if let Some(option) = definitions.clone().find(|option| option.contains("/*")) {
        return refuse(option);
    }
    for text in definitions.chain([source]) {
        if text.contains("??") {
            return refuse("??"); // A trigraph, which can stand for # or a backslash.
        }
        if let Some(found) = without_comments(text).lines().find_map(doubt) {
            return refuse(found);
        }
    }
    Ok(())
}
