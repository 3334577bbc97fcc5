//! The names that senders choose: of services, tools, versions and the like.

use crate::Text;

const LONGEST_NAME: usize = 128;

/// A name that is too long is cut, never refused.
pub fn cut_name(text: &str) -> Text {
    text[..text.floor_char_boundary(LONGEST_NAME)].into()
}
