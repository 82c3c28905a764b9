---
# No error here may take the host out of the play, because the merge needs one host to run on.
- name: Wait for the shard's end
  ignore_unreachable: true
  block:
    - name: Watch the shard
      ansible.builtin.import_tasks: watch.yml
  rescue:
    - name: Note that the shard was lost from sight
      ansible.builtin.debug:
        msg: The shard may still be running, as the unit soakloop-{{ soakloop_fleet_plan.id }}.

- name: Bring the run to the controller
  ignore_unreachable: true
  block:
    - name: Fetch the run
      ansible.builtin.import_tasks: fetch.yml
  rescue:
    - name: Note that the shard is missing
      ansible.builtin.debug:
        msg: The run in {{ soakloop_fleet_home }}/run could not be fetched.
