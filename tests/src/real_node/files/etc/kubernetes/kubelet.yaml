apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
failSwapOn: false
makeIPTablesUtilChains: false
# The host's disk may be nearly full.
imageGCHighThresholdPercent: 100
evictionHard:
  memory.available: 10Mi
