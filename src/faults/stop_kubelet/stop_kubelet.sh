# shellcheck shell=sh
# Stops the kubelet for a time. Its containers, and this one, go on running.

need systemctl
is_active() { host systemctl is-active --quiet kubelet.service; }
# RKE2 and k3s have no such unit: their own service runs the kubelet.
is_active || refuse no-kubelet

seen='the kubelet was never seen stopped'
# A systemctl that fails, or a kubelet that is still stopping, proves nothing.
in_effect() {
	case $(host systemctl is-active kubelet.service) in
	inactive | failed) seen='the kubelet was seen stopped' ;;
	*) return 1 ;;
	esac
}

hold 'systemctl stop kubelet.service' 'systemctl start --no-block kubelet.service'

if recovers is_active; then
	report over "$seen, then active"
else
	report stuck "$seen, and did not start again within \`recoveryTimeout\`"
fi
