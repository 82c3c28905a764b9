//! Signatures: what stays the same when a fault happens again. Saved runs are compared by them,
//! so their form must not change between releases.

use soakloop_reports::model::{Finding, Id, Resource};

/// Neighbouring consonants that occur in English and in the jargon of infrastructure.
const USUAL_PAIRS: &str = "bb bc bd bg bj bl bm bn bp br bs bt cc cd cf cg ch ck cl cm cn cp cr cs ct db dc dd df dg dh dk dl dm dn dp dr ds dt dv dw \
    fc fd ff fg fl fr fs ft gc gg gh gk gl gm gn gp gr gs gt gw hb hc hd hl hm hn hp hr hs ht js jw kb kc kd kf kg kl km kn kp kr ks kt kv kw \
    lb lc ld lf lg lk ll lm ln lp ls lt lv lw mb mc md mg ml mm mn mp mq ms mt mv nb nc nd nf ng nh nj nk nl nm nn np nr ns nt nv nx \
    pb pc pd pf pg ph pk pl pm pp pr ps pt pv ql rb rc rd rf rg rh rk rl rm rn rp rr rs rt rv rw sb sc sd sf sg sh sk sl sm sn sp sq sr ss st sv sw \
    tb tc td tf tg th tk tl tm tn tp tr ts tt tw tz vc vm vp vs wb wd wh wk wl wn wr ws xc xp xt zz";

/// The first words of the names that podman and Docker make up, from moby's `namesgenerator`.
const ADJECTIVES: &str = "admiring adoring affectionate agitated amazing angry awesome beautiful blissful bold boring brave busy \
    charming clever compassionate competent condescending confident cool cranky crazy dazzling determined distracted dreamy \
    eager ecstatic elastic elated elegant eloquent epic exciting fervent festive flamboyant focused friendly frosty funny \
    gallant gifted goofy gracious great happy hardcore heuristic hopeful hungry infallible inspiring intelligent interesting \
    jolly jovial keen kind laughing loving lucid magical modest musing mystifying naughty nervous nice nifty nostalgic \
    objective optimistic peaceful pedantic pensive practical priceless quirky quizzical recursing relaxed reverent romantic \
    sad serene sharp silly sleepy stoic strange stupefied suspicious sweet tender thirsty trusting unruffled upbeat \
    vibrant vigilant vigorous wizardly wonderful xenodochial youthful zealous zen";

/// Sets the signature of a finding that has none, from what it is about.
pub fn sign(finding: &mut Finding) {
    if finding.signature.is_empty() {
        finding.signature = signature(finding, finding.name.as_deref().map(stable).as_deref());
    }
}

/// The signature of `finding`, whose subject's name without its random parts is `name`.
pub fn signature(finding: &Finding, name: Option<&str>) -> String {
    let Some(source) = &finding.source else {
        let step = finding.step.as_ref().map(|step| format!("/{step}")).unwrap_or_default();
        return format!("{}:{}{step}", finding.type_, finding.phase);
    };
    let group = finding.group.as_deref().filter(|group| !group.is_empty());
    let kind = match (finding.kind.as_deref(), group) {
        (Some(kind), Some(group)) => Some(format!("{kind}.{group}")),
        (kind, group) => kind.or(group).map(str::to_owned),
    };
    let place = [
        Some(stable_source(source)),
        kind,
        finding.namespace.as_deref().map(stable),
        // Each further copy of a mount, a rule or a line is the same fault as the first.
        name.map(|name| name.trim_end_matches(" (copy *)").to_owned()),
    ];
    let field =
        finding.field.as_deref().map(|field| format!(":{}", stable(field))).unwrap_or_default();
    let place: Vec<_> = place.into_iter().flatten().collect();
    format!("{}:{}{field}", finding.type_, place.join("/"))
}

/// A node's files are the source `CLUSTER/NODE`, and a pod may land on any node.
pub fn stable_source(source: &str) -> String {
    source
        .split_once('/')
        .map_or(source.into(), |(cluster, node)| format!("{cluster}/{}", stable(node)))
}

/// A resource's name without its random parts.
pub fn stable_name(resource: &Resource) -> String {
    let prefix = resource.field(&["metadata", "generateName"]);
    match prefix.as_str().filter(|prefix| resource.id.name.starts_with(prefix)) {
        Some(prefix) => {
            format!(
                "{}*",
                stable(&format!("{prefix}0")).trim_end_matches('0').trim_end_matches('*')
            )
        }
        None if is_named_by_engine(&resource.id) => "*_*".to_owned(),
        None => stable(&resource.id.name),
    }
}

/// Whether podman or Docker made the name up, as they do `brave_turing`.
fn is_named_by_engine(id: &Id) -> bool {
    let is_made_up = |(first, second): (&str, &str)| {
        ADJECTIVES.split(' ').any(|adjective| adjective == first)
            && second.chars().all(|c| c.is_ascii_alphanumeric())
    };
    (id.is("", "Container") || id.is("", "Pod")) && id.name.split_once('_').is_some_and(is_made_up)
}

/// `name` with `*` for each part that is a number or looks random.
pub fn stable(name: &str) -> String {
    let mut result = String::new();
    let mut rest = name;
    while !rest.is_empty() {
        let (word, tail) =
            rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(rest.len()));
        let (gap, tail) =
            tail.split_at(tail.find(|c: char| c.is_ascii_alphanumeric()).unwrap_or(tail.len()));
        let stem = stem(word);
        // A uuid is one random part, and so is a ReplicaSet's hash with its pod's suffix.
        let is_short_hex = word.len() == 4 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        if result.ends_with("*-") && (stem == Some("") || is_short_hex) {
            result.pop();
        } else {
            result.push_str(stem.unwrap_or(word));
            result.extend(stem.map(|_| '*'));
        }
        result.push_str(gap);
        rest = tail;
    }
    result
}

/// Whether a word looks made up by a program. A short number does not.
pub fn is_random(word: &str) -> bool {
    word.len() >= 5 && stem(word) == Some("")
}

/// The part of a word that stays the same, if some of it varies.
fn stem(word: &str) -> Option<&str> {
    let letters = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let has_digit = word.contains(|c: char| c.is_ascii_digit());
    let is_hex = word.len() >= 6 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_api_version =
        word.starts_with('v') && (letters.ends_with("alpha") || letters.ends_with("beta"));
    let is_counter = !word.is_empty() && letters.is_empty();
    let is_mixed = letters.contains(|c: char| c.is_ascii_digit());
    let is_random = || is_mixed || letters.len() < 3 || !is_pronounceable(letters);
    if is_counter || is_hex || (word.len() >= 5 && !is_api_version && is_random()) {
        return Some("");
    }
    (has_digit && !is_mixed && !is_api_version && letters.len() >= 3).then_some(letters)
}

fn is_pronounceable(word: &str) -> bool {
    let is_consonant = |c: &u8| !b"aeiouy".contains(&c.to_ascii_lowercase());
    let bytes = word.as_bytes();
    // In camel case each capital starts a word of its own, which has small letters.
    let capitals = bytes.iter().skip(1).filter(|c| c.is_ascii_uppercase()).count();
    let is_odd = |pair: &[u8]| {
        pair.iter().all(|c| is_consonant(c) && c.is_ascii_lowercase())
            && !USUAL_PAIRS.as_bytes().windows(2).any(|usual| usual == pair)
    };
    let is_jumbled = capitals * 3 > bytes.len() && bytes.iter().any(u8::is_ascii_lowercase);
    // One odd pair is where the words meet in a compound such as `webhook`, if there are vowels enough.
    let vowels = bytes.iter().filter(|c| !is_consonant(c)).count();
    let odd_allowed = usize::from(vowels * 4 >= bytes.len() && vowels > 1);
    vowels > 0 && !is_jumbled && bytes.windows(2).filter(|pair| is_odd(pair)).count() <= odd_allowed
}

#[cfg(test)]
mod tests {
    use super::stable;

    #[test]
    fn random_parts_become_stars() {
        for (name, expected) in [
            ("web-7d4b9c8f6d-x2xlp", "web-*"),
            ("job-29112345-bcdfg", "job-*"),
            ("pvc-0b1c2d3e-abcd-4abc-8def-0123456789ab", "pvc-*"),
            ("net_deadbeef", "net_*"),
            ("leak-17", "leak-*"),
            ("vol7", "vol*"),
            ("vol17", "vol*"),
            ("/tmp/tmp.XkqPwzAbCd/file", "/tmp/tmp.*/file"),
            ("sh.helm.release.v1.demo.v1", "sh.helm.release.v1.demo.v1"),
        ] {
            assert_eq!(stable(name), expected);
        }
    }

    #[test]
    fn chosen_names_stay() {
        let names = "pre-install kube-root-ca.crt widgets.example.com v1beta1.metrics.k8s.io \
            postgresql nginx cert-manager-webhook Corefile spec.nodeSelector rabbitmq s3";
        for name in names.split(' ') {
            assert_eq!(stable(name), name);
        }
    }

    #[test]
    fn damaged_input_is_survived() {
        crate::fuzz::fuzz(&["web-7d4b9c8f6d-x2xlp", "/tmp/tmp.XkqPwzAbCd/v1beta1"], |text| {
            stable(text);
        });
    }
}
