---
# The unit's timeout ends these waits, and not the number of retries.
- name: Wait until the shard ends or the fleet must stop
  ansible.builtin.command:
    argv: ["{{ soakloop_fleet_home }}/shard.sh", state]
  register: soakloop_fleet_seen
  changed_when: false
  until: >-
    'running' not in soakloop_fleet_seen.stdout | default('')
    or soakloop_fleet_stop_on_anomaly | bool
    and ('anomaly' in soakloop_fleet_seen.stdout or soakloop_fleet_alarm is exists)
  retries: 10000000
  delay: "{{ soakloop_fleet_poll_seconds }}"

- name: Tell the other hosts of the anomaly
  ansible.builtin.file:
    path: "{{ soakloop_fleet_alarm }}"
    state: touch
    mode: "0644"
  delegate_to: localhost
  become: false
  when:
    - soakloop_fleet_stop_on_anomaly | bool
    - "'anomaly' in soakloop_fleet_seen.stdout | default('')"

- name: Stop the shard and wait until it has uninstalled
  ansible.builtin.command:
    argv: ["{{ soakloop_fleet_home }}/shard.sh", stop]
  register: soakloop_fleet_stopped
  changed_when: true
  until: "'running' not in soakloop_fleet_stopped.stdout | default('')"
  retries: 10000000
  delay: "{{ soakloop_fleet_poll_seconds }}"
  when: "'running' in soakloop_fleet_seen.stdout | default('')"

- name: Outlast a broken connection
  when: soakloop_fleet_seen is unreachable or soakloop_fleet_stopped is unreachable
  block:
    - name: Wait for the host to come back
      ansible.builtin.wait_for_connection:
        timeout: "{{ soakloop_fleet_reconnect_seconds }}"

    # The condition above would also apply to imported tasks, but not to included ones.
    - name: Watch the shard again
      ansible.builtin.include_tasks: watch.yml
