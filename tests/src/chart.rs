//! Small charts, written into a sandbox.

use crate::Sandbox;

impl Sandbox {
    /// Writes a chart called `app` into `folder`. Each of `files` is a path in it, with the text.
    pub fn write_chart(&self, folder: &str, version: &str, files: &[(&str, &str)]) {
        let about = format!("apiVersion: v2\nname: app\nversion: {version}\n");
        self.write(&format!("{folder}/Chart.yaml"), about);
        for (path, text) in files {
            self.write(&format!("{folder}/{path}"), text);
        }
    }
}

/// A ConfigMap. `data` is the inside of a YAML flow mapping.
pub fn config_map(name: &str, data: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata: {{ {data} }}\n")
}

/// The CRD of `Widget`, whose spec has these fields.
pub fn widgets(fields: &[&str]) -> String {
    let fields =
        Vec::from_iter(fields.iter().map(|name| format!("{name}: {{type: string}}"))).join(", ");
    format!(
        "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: widgets.example.com}}
spec:
  group: example.com
  scope: Namespaced
  names: {{kind: Widget, plural: widgets}}
  versions:
  - {{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object, properties: {{spec: {{type: object, properties: {{{fields}}}}}}}}}}}}}
"
    )
}
