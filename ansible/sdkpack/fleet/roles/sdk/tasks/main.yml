- name: Read the bundles on the controller
  ansible.builtin.set_fact:
    sdkpack_at_hand: "{{ sdkpack_bundles | sdkpack.fleet.read }}"

- name: Require something to act on
  ansible.builtin.assert:
    that: sdkpack_packages | length > 0
    fail_msg: Set sdkpack_packages, or name bundles in sdkpack_bundles.
    quiet: true

- name: Learn the host's architecture
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", platform]
  when: "'architecture' not in ansible_facts"

- name: Act on each SDK that was asked for
  ansible.builtin.include_tasks: one.yml
  loop: "{{ [sdkpack_packages] | flatten }}"
  loop_control:
    loop_var: sdkpack_sdk
