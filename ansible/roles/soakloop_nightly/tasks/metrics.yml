---
# The folder usually belongs to node_exporter, so the role leaves its owner and mode alone.
- name: Try the folder for metrics as the soak user
  ansible.builtin.command:
    argv: [runuser, --user, "{{ soakloop_nightly_user }}", --, test, -w, "{{ soakloop_nightly_metrics_file | dirname }}"]
  register: soakloop_nightly_writable
  changed_when: false
  failed_when: false
  check_mode: false

- name: Require a writable folder for metrics
  ansible.builtin.assert:
    that: soakloop_nightly_writable.rc == 0
    fail_msg: >-
      soakloop_nightly_metrics_file needs the folder {{ soakloop_nightly_metrics_file | dirname }}
      to exist and to be writable by {{ soakloop_nightly_user }}.
    quiet: true
