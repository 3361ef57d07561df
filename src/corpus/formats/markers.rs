//! The markers that other programs write around each document.
//!
//! They are easy to predict, so learning them as text would flatter the model. At a document's edge
//! they stand for its boundary, which it gets anyway. Anywhere else they are text.

pub(crate) const MARKERS: [&str; 4] = ["<s>", "</s>", "<|startoftext|>", "<|endoftext|>"];

pub(crate) fn is_marker(token: &str) -> bool {
    MARKERS.contains(&token)
}

/// `text` without the markers at its two edges, and without the white space beside them.
pub(super) fn without_markers(text: &str) -> &str {
    without_closing_markers(without_opening_markers(text))
}

pub(crate) fn without_opening_markers(mut text: &str) -> &str {
    while let start = text.trim_start()
        && start.starts_with('<')
        && let Some(rest) = MARKERS.iter().find_map(|marker| start.strip_prefix(marker))
    {
        text = rest.trim_start();
    }
    text
}

pub(super) fn without_closing_markers(mut text: &str) -> &str {
    while let end = text.trim_end()
        && end.ends_with('>')
        && let Some(rest) = MARKERS.iter().find_map(|marker| end.strip_suffix(marker))
    {
        text = rest.trim_end();
    }
    text
}
