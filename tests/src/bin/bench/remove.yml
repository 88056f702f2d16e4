# The inventory's hosts are the nodes to remove.
- hosts: all
  connection: local
  gather_facts: false
  strategy: free
  tasks:
    - name: Drain
      kubernetes.core.k8s_drain:
        name: "{{ inventory_hostname }}"
        delete_options:
          ignore_daemonsets: true
          wait_sleep: 1
          wait_timeout: 100
      register: drain
      until: drain is succeeded
      retries: 100
      delay: 1

    - name: Delete
      kubernetes.core.k8s:
        kind: Node
        name: "{{ inventory_hostname }}"
        state: absent
