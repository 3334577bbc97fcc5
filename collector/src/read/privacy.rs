//! What may be kept of free text, and which further attributes the operator allows.

use std::sync::LazyLock;

use coroner_lifecycle::{Scalar, Text};
use regex::Regex;
use serde::Deserialize;

use crate::otlp::Attribute;

const KEPT_CHARACTERS: usize = 200;
/// Masking comes before the cut, so that no secret is cut into something unrecognisable.
const READ_BYTES: usize = 4096;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Privacy {
    /// When false, only a fingerprint of each error's text is kept.
    pub error_text: bool,
    pub keep_attributes: Vec<String>,
}

impl Default for Privacy {
    fn default() -> Self {
        Self { error_text: true, keep_attributes: Vec::new() }
    }
}

impl Privacy {
    pub(super) fn error_text(&self, text: &str) -> Option<Text> {
        self.error_text.then(|| mask(text))
    }

    /// A host's line. One about a parse error goes on to quote the server's output.
    pub fn quote(&self, line: &str) -> Option<Text> {
        static OUTPUT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?s)(Unexpected \w+|parse message:) +["'].*|(spawn) .* (E[A-Z]{2,})\b.*"#)
                .expect("the mask is valid")
        });
        let without_output = OUTPUT.replace(line, |found: &regex::Captures| match found.get(1) {
            Some(complaint) => format!("{} <output>", complaint.as_str()),
            None => format!("spawn <command> {}", &found[3]),
        });
        self.error_text(&without_output)
    }

    pub(super) fn kept<'a>(
        &'a self,
        attributes: &'a [Attribute],
    ) -> impl Iterator<Item = (String, serde_json::Value)> + 'a {
        self.keep_attributes.iter().filter_map(|name| {
            let attribute = attributes.iter().find(|attribute| *attribute.key == *name.as_bytes())?;
            let value = attribute.value.with_scalar(|value| match value {
                Scalar::Text(text) => Some(cut(text).into()),
                other => Some(super::events::to_json(other)),
            })?;
            Some((name.clone(), value))
        })
    }
}

/// In order: each may hide what a later one would only partly match.
static MASKS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let masks = [
        // Errors echo arguments and results, mostly as JSON or as a validator's input.
        (r#"(?s)\{\s*\\?["'].*|input_value=.*"#, "<data>"),
        (r#"(?s)\b(Command (?:failed\b[^:]*:|failed with|['"\[])).*"#, "Command <command>"),
        (r"\b(ENOTFOUND|EAI_AGAIN|[Hh]ost(?:name)?[=:]) ?\S+", "$1 <address>"),
        (r"(?s)-----BEGIN .*", "<token>"),
        (r#"(?i)\b[a-z][a-z0-9+.-]*://[^\s"'<>]+"#, "<url>"),
        (r"[\w.+%-]+@[\w-]+(\.[\w-]+)*", "<email>"),
        (r"(?i)\b(bearer|basic)\s+[\w.~+/=-]{6,}", "$1 <token>"),
        (
            r#"(?i)([\w-]*(?:key|token|secret|password|passwd|pwd|authorization|cookie|user(?:name)?)["']?\s*[=:]\s*)("[^"]*"|'[^']*'|[^\s,;]+)"#,
            "$1<token>",
        ),
        (r#"(?i)\b(user(?:name)?\s+)("[^"]*"|'[^']*')"#, "$1<user>"),
        (r#"(["'])(?:[A-Za-z]:[\\/]|\\\\|~?/)[^"']*["']"#, "$1<path>$1"),
        // A folder's name may hold spaces, as a Windows user's often does.
        (r#"(?:\b[A-Za-z]:[\\/]|\\\\)(?:[^\\/:"'\n]*[\\/])*[^\s"',;]*"#, "<path>"),
        (r#"(^|[\s(\[=:,`])(?:~|\.{1,2})?/(?:[^\s/"']+(?: [^\s/"']+)?/)*[^\s"',;)\]`]+"#, "$1<path>"),
        (r"\b[\w.-]+(?:[/\\][\w.-]+){2,}|\b[\w.-]+[/\\][\w-]+\.\w+", "<path>"),
        (r"(?i)\b(?:[a-z0-9-]+\.)+(?:com|net|org|io|dev|ai|co|local|internal|corp|lan)\b", "<address>"),
        (
            r"\b\d{1,3}(?:\.\d{1,3}){3}\b|\b(?:[0-9a-fA-F]{1,4}:){3,7}[0-9a-fA-F]{1,4}\b|\b[0-9a-fA-F]{4}::[0-9a-fA-F:]+",
            "<address>",
        ),
        (
            r"\b(?:sk|pk|rk|gh[pousr]|github_pat|glpat|xox[a-z]|hf|npm)[-_][\w-]{8,}|\bAKIA[0-9A-Z]{12,}|\beyJ[\w.-]{10,}",
            "<token>",
        ),
    ];
    masks.map(|(pattern, mask)| (Regex::new(pattern).expect("the masks are valid"), mask)).into()
});

static LONG_WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[A-Za-z0-9_+/=-]{20,}").expect("the mask is valid"));

fn mask(text: &str) -> Text {
    let mut text = text[..text.floor_char_boundary(READ_BYTES)].to_owned();
    for (pattern, mask) in MASKS.iter() {
        if let std::borrow::Cow::Owned(masked) = pattern.replace_all(&text, *mask) {
            text = masked;
        }
    }
    // A long word is a name if it is all letters, and a key if it has digits too.
    let text = LONG_WORD.replace_all(&text, |word: &regex::Captures| {
        if word[0].contains(|c: char| c.is_ascii_digit()) { "<token>".to_owned() } else { word[0].to_owned() }
    });
    cut(&text.split_whitespace().collect::<Vec<_>>().join(" ")).into()
}

fn cut(text: &str) -> String {
    text.chars().take(KEPT_CHARACTERS).collect()
}

#[cfg(test)]
mod tests {
    use super::mask;

    #[test]
    fn paths_addresses_and_tokens_are_masked() {
        for (text, masked) in [
            ("ENOENT: open '/home/a b/notes.txt'", "ENOENT: open '<path>'"),
            ("cannot read /Users/first last/x.db now", "cannot read <path> now"),
            (r"denied: C:\Users\First Last\a.txt is locked", "denied: <path> is locked"),
            ("no file ~/notes/a.md or notes/a.md", "no file <path> or <path>"),
            ("mail to a.b+c@example.com bounced", "mail to <email> bounced"),
            ("GET https://u:p@example.com/a?k=1 failed", "GET <url> failed"),
            ("connect 192.0.2.7:5432 refused", "connect <address>:5432 refused"),
            ("401 for Bearer abc.def.ghi", "401 for Bearer <token>"),
            ("bad api_key=hunter2, retry", "bad api_key=<token>, retry"),
            ("key sk-abcdefghijkl rejected", "key <token> rejected"),
            ("id 0123456789abcdef0123456789 gone", "id <token> gone"),
            (r#"login failed for user "someone""#, "login failed for user <user>"),
            (r#"failed on {"note": "private"}"#, "failed on <data>"),
            ("Command failed: git push origin secret-branch", "Command <command>"),
            ("Command '['rg', 'salary']' returned 2", "Command <command>"),
            ("getaddrinfo ENOTFOUND db7", "getaddrinfo ENOTFOUND <address>"),
            ("db.example.com refused", "<address> refused"),
            ("Bridge not running: files", "Bridge not running: files"),
            ("tools/call failed: Lock poisoned", "tools/call failed: Lock poisoned"),
        ] {
            assert_eq!(mask(text), masked);
        }
    }

    #[test]
    fn text_is_cut_to_200_characters_after_masking() {
        let text = format!("{}someone@example.com", "é ".repeat(96));
        assert_eq!(mask(&text), format!("{}<email>", "é ".repeat(96)));
        assert_eq!(mask(&"é ".repeat(500)).chars().count(), 200);
    }
}
