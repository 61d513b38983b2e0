- name: Bring the file
  when: sdkpack_action in ['install', 'upgrade', 'patch']
  vars:
    sdkpack_fitting: >-
      {{ sdkpack_at_hand
         | sdkpack.fleet.fitting(sdkpack_sdk, sdkpack_action, ansible_facts.architecture) }}
  block:
    - name: Learn the host's chip
      sdkpack.fleet.chip:
        accelerators: "{{ sdkpack_fitting | sdkpack.fleet.accelerators }}"
      register: sdkpack_probed
      when:
        - sdkpack_chip | string == ''
        - sdkpack_fitting | map(attribute='chip') | select | list | length > 0

    - name: Choose the file
      ansible.builtin.set_fact:
        sdkpack_chosen: >-
          {{ sdkpack_fitting | sdkpack.fleet.choose(
               sdkpack_chip or sdkpack_probed.chip | default(''),
               sdkpack_sdk ~ ' on ' ~ ansible_facts.architecture) }}

    - name: Copy it, unless it is there
      ansible.builtin.copy:
        src: "{{ item }}"
        dest: "{{ sdkpack_staging }}/"
        mode: "0644"
      loop: "{{ sdkpack_chosen.files }}"
      register: sdkpack_copied

- name: "{{ sdkpack_action | capitalize }} {{ sdkpack_sdk }}"
  sdkpack.fleet.prefix:
    prefix: "{{ sdkpack_root }}/{{ sdkpack_sdk }}"
    action: "{{ sdkpack_action }}"
    file: "{{ sdkpack_staging }}/{{ sdkpack_chosen.file | default('') | basename }}"
    components: "{{ sdkpack_components }}"
    require_signer: "{{ sdkpack_require_signer | default(omit) }}"
    allow_older: "{{ sdkpack_allow_older }}"
    generation: "{{ sdkpack_generation | default(omit) }}"
    require_device: "{{ sdkpack_require_device }}"
  register: sdkpack_result
  # In check mode a new file has not really arrived, and the copy has reported the change.
  when: not (ansible_check_mode and sdkpack_copied is changed)
