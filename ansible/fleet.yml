---
- name: Start a shard on each host
  hosts: soak_hosts
  become: true
  roles:
    - soakloop_host
    - soakloop_fleet

# The free strategy lets one host raise the alarm while the others are still being watched.
- name: Watch the shards and fetch their runs
  hosts: soak_hosts
  become: true
  gather_facts: false
  strategy: free
  tasks:
    - name: Follow this host's shard
      ansible.builtin.import_role:
        name: soakloop_fleet
        tasks_from: follow.yml

# A play for localhost would be skipped under --limit, and the verdict with it.
- name: Merge the runs on the controller
  hosts: soak_hosts
  become: false
  gather_facts: false
  tasks:
    - name: Merge and judge
      ansible.builtin.import_role:
        name: soakloop_fleet
        tasks_from: merge.yml
      delegate_to: localhost
      run_once: true  # noqa: run-once[task]
