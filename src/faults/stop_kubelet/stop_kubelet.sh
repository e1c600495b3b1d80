# shellcheck shell=sh
# Stops the kubelet for a time. Its containers, and this one, go on running.

need systemctl
is_active() { host systemctl is-active --quiet kubelet.service; }
is_active || refuse no-kubelet

seen='the kubelet was never seen stopped'
in_effect() { ! is_active && seen='the kubelet was seen stopped'; }

hold 'systemctl stop kubelet.service' 'systemctl start --no-block kubelet.service'

if recovers is_active; then
	report over "$seen, then active"
else
	report stuck "$seen, and did not start again within \`recoveryTimeout\`"
fi
