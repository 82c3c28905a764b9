---
- name: Find out whether the user has a systemd instance of its own
  ansible.builtin.stat:
    path: /var/lib/systemd/linger/{{ soakloop_nightly_user }}
  register: soakloop_nightly_linger

- name: Install the service and the timer
  ansible.builtin.template:
    src: "{{ item }}.j2"
    dest: /etc/systemd/system/{{ item }}
    owner: root
    group: root
    mode: "0644"
  loop: [soakloop-nightly.service, soakloop-nightly.timer]

# A reload changes nothing by itself, and doing it always also finishes a play that was cut short.
# It gives a running timer its new schedule and leaves a running night alone.
- name: Enable and start the timer
  ansible.builtin.systemd:
    name: soakloop-nightly.timer
    daemon_reload: true
    enabled: true
    state: started
