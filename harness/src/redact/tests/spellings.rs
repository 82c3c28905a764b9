//! Known values, however they are spelt and however long they are.

use std::process::Command;

use super::*;

/// What a real program makes of `value`, which it gets as `$V`.
fn printed(script: &str, locale: &str, value: &str) -> String {
    let mut command = Command::new("bash");
    command.args(["-c", &format!("exec 2>&1; {script}")]).env("V", value).env("LC_ALL", locale);
    String::from_utf8_lossy(&command.output().unwrap().stdout).into_owned()
}

#[test]
fn a_value_is_found_as_real_programs_print_it() {
    let python = |code: &str| {
        let imports = "import os, json, html, csv, sys, shlex, urllib.parse as u";
        format!("python3 -c '{imports}; v = os.environ[\"V\"]; {code}'")
    };
    let mut scripts = Vec::from(
        [
            r#"set -x; : "$V""#,
            r#"printf '%q\n' "$V""#,
            "declare -p V",
            r#"echo "$V" | grep --color=always ary"#,
            r#"printf %s "$V" | od -An -v -tx1 | tr -d ' \n'"#,
        ]
        .map(String::from),
    );
    scripts.extend(
        [
            "print(json.dumps(v))",
            r#"print(json.dumps(json.dumps(json.dumps(v).replace("/", "\\/"))))"#,
            "print(repr(v), v.encode())",
            r#"print(html.escape(v).encode("ascii", "xmlcharrefreplace").decode())"#,
            "print(json.dumps(html.escape(html.escape(v))))",
            "print(shlex.quote(v))",
            "csv.writer(sys.stdout).writerow([v])",
            "print(u.quote_plus(v), u.quote(u.quote(v)))",
        ]
        .map(python),
    );
    let value = "Canary it's \"ä\" <&>/+ \\n%41 $x 😀 Finch";
    let redactor = knowing(value);
    let quoting = scripts[..3].iter().map(|script| (script, "C"));
    for (script, locale) in scripts.iter().map(|script| (script, "C.UTF-8")).chain(quoting) {
        let text = printed(script, locale, value);
        let redacted = starred(redactor.text(&text));
        let rest = redacted.replace("declare -x V", "");
        let is_clean = rest.contains('#') && !rest.replace('b', "").contains(char::is_alphanumeric);
        assert!(is_clean, "{script} printed {text}, which became {redacted}");
    }
}

#[test]
fn rarer_spellings_have_the_values_mark() {
    let value = "Canary'ä&\u{1}";
    let redactor = knowing(value);
    for spelling in
        ["Canary&apos;&auml;&amp;&#1;", "Canary''ä&\\u{1}", "Canary%27%c3%a4\\U00000026\\001"]
    {
        assert_eq!(redactor.text(spelling), redactor.mark(value.as_bytes()));
    }
    assert_eq!(starred(knowing("Canary").text("[67 97 110 97 114 121]")), "[#]");
}

#[test]
fn a_long_value_is_found_whole_in_lines_in_base64_and_cut_short() {
    for size in [900, 30_000] {
        let line = base64(noise(1, size));
        let (lines, binary) =
            (format!("a: 1\n{}z: 2", wrapped(&base64(noise(2, size)), 76)), noise(3, size));
        let redactor = knowing(&line);
        redactor.learn(lines.as_bytes());
        redactor.learn(&binary);
        let redacted = |text: &str| starred(redactor.text(text));
        assert_eq!(redactor.text(&line), redactor.mark(line.as_bytes()));
        assert_eq!(redacted(&format!("< {lines} >")), "< # >");
        assert_eq!(redacted(&json!(lines).to_string()), "\"#\"");
        assert_eq!(redacted(&format!("12:00 {} >", lines.lines().nth(3).unwrap())), "12:00 # >");
        assert_eq!(redacted(&lines.lines().nth(3).unwrap()[..40]), "#");
        for cut in [10, 300, 1100] {
            assert_eq!(redacted(&format!("{}… >", &line[..cut])), "#… >");
        }
        for (before, width) in [("", 76), ("a", 64), ("ab", 1 << 20)] {
            let text = wrapped(&base64([before.as_bytes(), &binary].concat()), width);
            assert!(redacted(&text).len() < 12, "{}", redacted(&text));
        }
        let other = wrapped(&base64(noise(4, size)), 76);
        assert_eq!(redacted(&other), other);
    }
}

#[test]
fn a_certificate_is_not_taken_for_the_start_of_a_key() {
    let in_pem =
        |label, size| format!("-----BEGIN {label}-----\n{}", base64(noise(size as u64, size)));
    let certificate = json!({"caBundle": base64(in_pem("CERTIFICATE", 300)).trim_end_matches('=')});
    let text = certificate.to_string();
    assert_eq!(knowing(&in_pem("PRIVATE KEY", 1200)).text(&text), text);
}

#[test]
fn the_first_of_many_keys_is_still_known() {
    let key = |seed| wrapped(&base64(noise(seed, 1200)), 64);
    let redactor = redactor();
    (0..300).for_each(|seed| redactor.learn(key(seed).as_bytes()));
    for seed in [0, 299] {
        assert_eq!(starred(redactor.text(key(seed).lines().nth(9).unwrap())), "#");
    }
    assert_eq!(redactor.text(&key(300)), key(300));
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_value_is_found_under_any_layers_of_escapes(
        middle in r#"[a-z0-9 '"\\/<>&%+;#$ä😀\t]{0,12}"#,
        layers in prop::collection::vec(0..5_usize, 0..4),
    ) {
        let value = format!("Canary{middle}Finch");
        let spelt = layers.iter().fold(value.clone(), |text, layer| match layer {
            0 => json!(text).to_string(),
            1 => format!("'{}'", text.replace('\'', r"'\''")),
            2 => text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&#34;"),
            3 => text.escape_default().to_string(),
            _ => text.replace('%', "%25").replace('/', "%2F").replace('\\', "%5C"),
        });
        let redacted = knowing(&value).text(&spelt);
        prop_assert!(!redacted.contains("Canary") && !redacted.contains("Finch"), "{spelt}");
    }
}
