//! Small values that both the file and the command line hold.

use std::time::Duration;

/// Longer than any run, and short enough that adding it to an `Instant` cannot overflow.
const LONGEST: Duration = Duration::from_secs(10 * 366 * 86_400);

/// Reads a length of time such as `90s`, `1h 30m`, `25 min` or `1.5h`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    // humantime would take `5M` for five months.
    let lower = text.trim().to_lowercase();
    let is_number = |word: &str| !word.is_empty() && word.chars().all(is_part_of_number);
    if is_number(&lower) {
        return Err(format!(
            "{lower} has no unit: write \"{lower}s\", \"{lower}m\" or \"{lower}h\""
        ));
    }
    let invalid = || format!("`{text}` is not a duration: write it like \"90s\" or \"1h 30m\"");
    // humantime would take `1 30m` for 130 minutes.
    let words: Vec<&str> = lower.split_whitespace().collect();
    let split_number = |pair: &[&str]| {
        pair[0].ends_with(is_part_of_number) && pair[1].starts_with(is_part_of_number)
    };
    if words.windows(2).any(split_number) || words.len() > 20 {
        return Err(invalid());
    }
    // humantime panics on a sum next to the largest `Duration`, which short numbers cannot reach.
    let short =
        lower.len() < 100 && lower.split(|c: char| !c.is_ascii_digit()).all(|n| n.len() < 11);
    let too_long = || format!("`{text}` is too long: the limit is 10 years");
    if !short {
        return Err(too_long());
    }
    let duration = humantime::parse_duration(&lower).map_err(|_| invalid())?;
    if duration > LONGEST { Err(too_long()) } else { Ok(duration) }
}

fn is_part_of_number(c: char) -> bool {
    c.is_ascii_digit() || c == '.'
}

/// Reads `NAME=VALUE`.
pub fn parse_env(text: &str) -> Result<(String, String), String> {
    let (name, value) =
        text.split_once('=').ok_or_else(|| format!("write {text}=VALUE: the `=` is missing"))?;
    check_variable(name, value)?;
    Ok((name.into(), value.into()))
}

/// Refuses what a process's environment cannot hold.
pub fn check_variable(name: &str, value: &str) -> Result<(), String> {
    if name.is_empty() || name.contains(|c: char| c == '=' || c.is_whitespace() || c.is_control()) {
        Err(format!("`{name}` cannot name a variable: use letters, digits and `_`"))
    } else if value.contains('\0') {
        Err(format!("the value of {name} holds a NUL character: remove it"))
    } else {
        Ok(())
    }
}

/// Whether Kubernetes takes `name` for a namespace: an RFC 1123 label.
pub fn is_label(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    (1..=63).contains(&name.len()) && name.chars().all(allowed) && name.trim_matches('-') == name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_taken_as_people_write_them() {
        let written = ["90s", "1h 30m", "25 min", "1.5h", " 2 Hours ", "5M", "0s", "1h30m"];
        let seconds = written.map(|text| parse_duration(text).unwrap().as_secs());
        assert_eq!(seconds, [90, 5400, 1500, 5400, 7200, 300, 0, 5400]);
    }

    #[test]
    fn doubtful_durations_are_refused_with_the_fix() {
        for (text, fix) in [
            ("30", "\"30s\""),
            ("0", "\"0s\""),
            ("", "like"),
            ("-5s", "like"),
            ("1 30m", "like"),
            ("1h 30", "like"),
            ("1:30", "like"),
            ("500y", "10 years"),
            ("18446744073709551615s 1000000000ns", "10 years"),
        ] {
            let error = parse_duration(text).unwrap_err();
            assert!(error.contains(fix), "{text}: {error}");
        }
    }

    #[test]
    fn a_variable_splits_at_the_first_equals_sign() {
        assert_eq!(parse_env("A=b=c"), Ok(("A".into(), "b=c".into())));
        assert_eq!(parse_env("A="), Ok(("A".into(), String::new())));
        for bad in ["A", "=b", "A B=c"] {
            assert!(parse_env(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn damaged_input_is_survived() {
        crate::fuzz::fuzz(&["1h 30m", "1.5 days", "25 min", "A=b"], |text| {
            let _ = (parse_duration(text), parse_env(text));
        });
    }
}
