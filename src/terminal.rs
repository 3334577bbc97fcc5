//! Printing received text, which must not steer the terminal.

use std::io::Write;

use anyhow::Result;

pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

pub fn say(text: impl AsRef<str>) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", printable(text.as_ref()))?)
}
