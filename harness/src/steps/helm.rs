//! The `helm` step's command line, and whether a release exists.

use std::time::Duration;

use anyhow::bail;

use super::list_metadata;
use crate::cluster::{Api, escape};
use crate::scenario::{Helm, HelmVerb};

/// When helm times out it marks the release as failed and may roll it back. Its limit therefore
/// lies beyond the phase's, by enough to write a large bundle first.
const CAPTURE_MARGIN: Duration = Duration::from_secs(600);

/// The program and arguments for helm 3 or 4, in a phase that may take `timeout`.
pub fn helm_argv(helm: &Helm, timeout: Duration) -> Vec<String> {
    let (verb, takes_chart) = match helm.verb {
        HelmVerb::Install => ("install", true),
        HelmVerb::Upgrade => ("upgrade", true),
        HelmVerb::Test => ("test", false),
        HelmVerb::Uninstall => ("uninstall", false),
    };
    // Go's durations end at 292 years.
    let seconds = timeout.saturating_add(CAPTURE_MARGIN).as_secs().min(u32::MAX.into());
    let mut argv = vec!["helm".to_owned(), verb.to_owned(), format!("--timeout={seconds}s")];
    argv.extend(helm.namespace.iter().map(|namespace| format!("--namespace={namespace}")));
    if helm.wait && helm.verb != HelmVerb::Test {
        argv.push("--wait".into());
    }
    if takes_chart {
        let files = helm.values.iter().map(|file| csv_field(&file.to_string_lossy()));
        argv.extend(files.map(|file| format!("--values={file}")));
        argv.extend(helm.set.iter().map(|(key, value)| format!("--set={key}={}", literal(value))));
    }
    argv.extend(helm.args.iter().cloned());
    argv.extend(["--".to_owned(), helm.release.clone()]);
    argv.extend(helm.chart.iter().filter(|_| takes_chart).cloned());
    argv
}

/// helm reads `--values` as a line of CSV.
fn csv_field(path: &str) -> String {
    if path.contains([',', '"']) {
        format!("\"{}\"", path.replace('"', "\"\""))
    } else {
        path.into()
    }
}

/// helm would start another assignment at a comma. Its notation for lists, `{a,b}`, is kept.
fn literal(value: &str) -> String {
    if value.starts_with('{') && value.ends_with('}') {
        return value.to_owned();
    }
    value.replace('\\', r"\\").replace(',', r"\,").replace('{', r"\{")
}

/// Whether helm has a record of the release, in Secrets or, with its other driver, in ConfigMaps.
pub async fn release_exists(
    api: &Api,
    release: &str,
    namespace: Option<&str>,
) -> anyhow::Result<bool> {
    let from_environment = std::env::var("HELM_NAMESPACE").ok().filter(|name| !name.is_empty());
    let namespace = namespace.or(from_environment.as_deref()).unwrap_or(api.default_namespace());
    let selector = escape(&format!("owner=helm,name={release}"));
    for store in ["secrets", "configmaps"] {
        let path =
            format!("/api/v1/namespaces/{}/{store}?labelSelector={selector}", escape(namespace));
        match list_metadata(api, &path).await {
            Ok(records) if records.is_empty() => {}
            Ok(_) => return Ok(true),
            Err(error) => bail!("cannot tell whether the release {release} exists: {error}"),
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(verb: HelmVerb) -> String {
        let helm = Helm {
            verb,
            release: "web".into(),
            namespace: Some("demo".into()),
            chart: Some("-chart".into()),
            values: vec!["/a,b.yaml".into()],
            set: [("hosts".into(), "a,b=c".into()), ("list".into(), "{a,b}".into())].into(),
            wait: true,
            args: vec!["--debug".into()],
        };
        helm_argv(&helm, Duration::from_secs(60)).join(" ")
    }

    #[test]
    fn values_stay_values() {
        let expected = concat!(
            r#"helm install --timeout=660s --namespace=demo --wait --values="/a,b.yaml" "#,
            r"--set=hosts=a\,b=c --set=list={a,b} --debug -- web -chart"
        );
        assert_eq!(line(HelmVerb::Install), expected);
    }

    #[test]
    fn each_verb_gets_only_the_flags_it_knows() {
        assert_eq!(
            line(HelmVerb::Test),
            "helm test --timeout=660s --namespace=demo --debug -- web"
        );
        assert_eq!(
            line(HelmVerb::Uninstall),
            "helm uninstall --timeout=660s --namespace=demo --wait --debug -- web"
        );
    }
}
