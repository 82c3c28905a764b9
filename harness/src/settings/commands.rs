//! A `run` key: the shell around its command, and the mistakes that show before it runs.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::{Checked, Command, Context, Problem, Span, Spanned};
use crate::text_file::read_start;

/// Enough for any script, without reading the whole of a large program.
const SCRIPT_LIMIT: u64 = 256 << 10;

/// kubectl or helm as a word of its own, before any comment on its line.
static CLUSTER_TOOL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^(?:[^#\n]*[\s;&|(`/"'])?(kubectl|helm)(?:\s|$)"#).expect("a fixed pattern")
});

/// A test for absence that also passes when kubectl or helm fails.
static BLIND_CHECK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^(?:[^#\n]*[\s;&(])?!\s+(kubectl|helm)\s[^|;&\n]*\|\s*grep\s")
        .expect("a fixed pattern")
});

/// The program and arguments for a `run` key.
pub fn build(cx: &mut Context, key: &Spanned<Command>) -> Checked<Vec<String>> {
    let (text, argv, words) = match key.get_ref() {
        Command::Shell(text) => (text.clone(), in_shell(text), shell_words(text)),
        Command::Argv(argv) => (argv.join(" "), argv.clone(), argv.clone()),
    };
    if text.trim().is_empty() || argv.first().is_some_and(String::is_empty) {
        let problem = key.problem("the command is empty");
        return Err(problem.help("to do nothing on purpose, use the command `true`"));
    }
    if text.contains('\0') {
        return Err(key.problem("the command holds a NUL character").help("remove it"));
    }
    if argv.first().is_some_and(|program| program.contains(' ') && !program.contains('/')) {
        let problem = key.problem("the first item of the list must be the program alone");
        return Err(problem
            .help("give each argument an item of its own, or write the command as one string"));
    }
    check_script(cx, &words, key.span())?;
    warn_about_cluster_tools(cx, &text, &words, key.span());
    cx.after_command = true;
    Ok(argv)
}

/// One line runs as it would at a prompt. Several lines stop at the first that fails.
///
/// `pipefail` stays off: with it, `cmd | grep -q x` fails whenever grep exits before cmd has
/// written everything, and a soak run would report that as a flake of the software under test.
fn in_shell(script: &str) -> Vec<String> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let has_bash = std::env::split_paths(&path).any(|folder| is_executable(&folder.join("bash")));
    let flags = if script.trim().contains('\n') { "-ec" } else { "-c" };
    [if has_bash { "bash" } else { "sh" }, flags, script].map(String::from).into()
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// Roughly the words of a script: enough to spot the files that it names.
fn shell_words(script: &str) -> Vec<String> {
    let words = shlex::Shlex::new(script);
    words.map(|word| word.trim_end_matches(';').to_owned()).collect()
}

/// Checks the script that a command starts with. Later words may follow a `cd` or a condition.
fn check_script(cx: &mut Context, words: &[String], span: Span) -> Checked {
    let (script, direct) = match words {
        [shell, script, ..] if matches!(shell.as_str(), "sh" | "bash") => (script, false),
        [program, ..] if program.contains('/') => (program, true),
        _ => return Ok(()),
    };
    let literal = script.chars().all(|c| c.is_alphanumeric() || "/._- ".contains(c));
    if !literal || script.starts_with('-') || words.iter().any(|word| word == "||") {
        return Ok(());
    }
    let path = cx.input("script", script, span.clone())?;
    if !direct || !path.exists() {
        return Ok(());
    }
    let problem = if !is_executable(&path) {
        Problem::at(span, format!("`{script}` is not an executable file"))
            .help(format!("run: chmod +x {}", path.display()))
    } else if text_of(&path).is_some_and(|text| has_crlf_shebang(&text)) {
        Problem::at(span, format!("`{script}` has Windows line endings, so it cannot start"))
            .help("save it with LF line endings")
    } else {
        return Ok(());
    };
    cx.unless_a_command_fixes_it(problem)
}

fn has_crlf_shebang(text: &str) -> bool {
    text.starts_with("#!") && text.split('\n').next().is_some_and(|line| line.ends_with('\r'))
}

/// The start of a regular file that holds text.
fn text_of(path: &Path) -> Option<String> {
    let bytes = path.is_file().then(|| read_start(path, SCRIPT_LIMIT).ok()).flatten()?;
    (!bytes.contains(&0)).then(|| String::from_utf8_lossy(&bytes).into_owned())
}

fn warn_about_cluster_tools(cx: &mut Context, command: &str, words: &[String], span: Span) {
    let mut texts = vec![("this command".to_owned(), command.to_owned())];
    for word in words.iter().filter(|word| word.contains(['/', '.'])) {
        let text = text_of(&cx.resolve(word));
        let script = text.filter(|text| text.starts_with("#!") || word.ends_with(".sh"));
        texts.extend(script.map(|text| (format!("`{word}`"), text)));
    }
    let first_match = |pattern: &Regex| {
        let mut texts = texts.iter();
        texts.find_map(|(who, text)| Some((who, pattern.captures(text)?.get(1)?.as_str())))
    };
    if let Some((who, tool)) = first_match(&CLUSTER_TOOL)
        && cx.clusters.is_empty()
        && !std::mem::replace(&mut cx.warned_of_no_cluster, true)
    {
        let message =
            format!("{who} calls {tool}, but with no [cluster] nothing there is observed");
        cx.warnings.push(Problem::at(span.clone(), message).help("add a [cluster] table"));
    }
    if let Some((who, tool)) = first_match(&BLIND_CHECK) {
        let message = format!("{who} has `! {tool} | grep`, which also passes when {tool} fails");
        let help = "soakloop finds leftovers by itself, and a `wait` step can wait for \"gone\"";
        cx.warnings.push(Problem::at(span, message).help(help));
    }
}
