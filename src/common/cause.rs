//! Keeps the cause of an error in sight when its text is too long for a message.

/// A line up to this length is left as it is.
const SHORT_LINE_BYTES: usize = 300;
/// A value in braces that is longer than this is a dump of an object.
const DUMP_BYTES: usize = 80;
/// What is kept of each end of a line that is still too long, and around a cause between them.
const END_BYTES: usize = 300;
const AROUND_CAUSE_BYTES: usize = 150;
/// How the API server and Helm say why they refuse something.
const CAUSES: [&str; 6] =
    ["is immutable", "Forbidden:", "denied", "is forbidden", "is invalid", "conflict"];
const SHOWN_LINES: usize = 5;

/// The lines of a program's output that say why it failed. `output` must have been redacted.
pub fn error_lines(output: &str) -> String {
    let lines = output.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    let lines = Vec::from_iter(lines);
    // Helm's warnings come before this line, and a dump of many lines may follow it.
    let shown = match lines.iter().rposition(|line| line.starts_with("Error: ")) {
        Some(error) if lines.len() - error <= SHOWN_LINES => lines[error..].to_vec(),
        Some(error) => [&lines[error..error + 3], &["…"], &lines[lines.len() - 2..]].concat(),
        None => lines[lines.len().saturating_sub(SHOWN_LINES)..].to_vec(),
    };
    Vec::from_iter(shown.into_iter().map(condense)).join(" | ")
}

/// Leaves out the dumps of objects, and then the middle. `line` must have been redacted.
pub fn condense(line: &str) -> String {
    if line.len() <= SHORT_LINE_BYTES {
        return line.to_owned();
    }
    let line = without_dumps(line);
    if line.len() <= 3 * END_BYTES {
        return line;
    }
    let head = line.floor_char_boundary(END_BYTES);
    let tail = line.ceil_char_boundary(line.len() - END_BYTES);
    let middle = &line[head..tail];
    let cause = CAUSES.iter().find_map(|cause| middle.find(cause)).map(|at| {
        let from = middle.ceil_char_boundary(at.saturating_sub(AROUND_CAUSE_BYTES));
        let to = middle.floor_char_boundary(at + AROUND_CAUSE_BYTES);
        format!("{} … ", &middle[from..to])
    });
    format!("{} … {}{}", &line[..head], cause.unwrap_or_default(), &line[tail..])
}

/// Go prints an object as JSON, as `Type{…}` or as `map[…]`.
fn without_dumps(line: &str) -> String {
    let mut kept = String::new();
    let mut rest = line;
    while let Some((start, open, close)) = rest.char_indices().find_map(|(at, letter)| match letter
    {
        '{' => Some((at, '{', '}')),
        '[' if rest[..at].ends_with("map") => Some((at, '[', ']')),
        _ => None,
    }) {
        kept += &rest[..start];
        rest = &rest[start..];
        let Some(end) = end_of_value(rest, open, close) else { break };
        let (value, after) = rest.split_at(end + 1);
        // A webhook may give its reason as JSON.
        if value.len() > DUMP_BYTES && !value.contains("\"message\":") {
            kept.extend([open, '…', close]);
        } else {
            kept += value;
        }
        rest = after;
    }
    kept + rest
}

/// Redaction, or a bracket inside a text, can leave the brackets unbalanced either way.
fn end_of_value(text: &str, open: char, close: char) -> Option<usize> {
    let mut depth = 0;
    let mut ends = text.match_indices([open, close]).filter_map(|(at, bracket)| {
        depth += if bracket.starts_with(open) { 1 } else { -1 };
        (depth <= 0 && bracket.starts_with(close)).then_some(at)
    });
    let goes_on = |at: &usize| {
        let after = &text[at + 1..];
        // A field's name follows a comma in a dump, and a word in lower case follows one in a sentence.
        let next = after.strip_prefix(',').map(str::trim_start);
        after.starts_with([']', '}'])
            || next.is_some_and(|next| !next.starts_with(char::is_lowercase))
    };
    // The redaction of a value without quotes takes all up to the next space, closing brackets too.
    let before_reason = || {
        let hidden = text.find("[redacted] ").map(|at| at + "[redacted".len());
        hidden.into_iter().chain(text.find(&format!("{close}: "))).min()
    };
    ends.find(|at| !goes_on(at)).or_else(before_reason).or_else(|| text.rfind(close))
}
