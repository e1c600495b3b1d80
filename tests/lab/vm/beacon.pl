# Runs on a guest, with its own address and then its peers' as arguments. Each second it sends each peer
# a packet of VRRP's IP protocol and one of another protocol. For each that it receives, it prints
# `SOURCE vrrp` or `SOURCE other`. It uses eth1, since QEMU's user networking carries neither protocol.
use strict;
use Socket;

my ($own, @peers) = @ARGV;
my %protocols = (vrrp => 112, other => 253);
my $SO_BINDTODEVICE = 25;
my %sockets;

system("busybox ip address replace $own/32 dev eth1 && busybox ip link set eth1 up") == 0 or die "no eth1";
for my $name (keys %protocols) {
    socket($sockets{$name}, AF_INET, SOCK_RAW, $protocols{$name}) or die "socket: $!";
    setsockopt($sockets{$name}, SOL_SOCKET, $SO_BINDTODEVICE, "eth1") or die "eth1: $!";
}

$| = 1;
while (1) {
    while (my ($name, $socket) = each %sockets) {
        # A packet that a rule drops is an error to its sender.
        send($socket, $name, 0, pack_sockaddr_in(0, inet_aton($_))) for @peers;
        while (my $source = recv($socket, my $packet, 100, MSG_DONTWAIT)) {
            print inet_ntoa((unpack_sockaddr_in($source))[1]), " $name\n";
        }
    }
    sleep 1;
}
