#!/bin/sh
# machine.sh BINARY CACHE: prepares the private mount and network namespaces that it runs in, and
# keeps them until its input closes. An ordinary user may not be able to reach either argument.
set -eu
ip link set lo up

mkdir bin programs cache
touch bin/soakloop
mount --bind "$1" bin/soakloop
mount --bind "$2" programs
ln -s "$PWD"/programs/*-linux-64 cache

echo nobody:1000000:65536 >ids
mount --bind ids /etc/subuid
mount --bind ids /etc/subgid
echo nameserver 127.0.0.1 >resolv.conf
mount --bind resolv.conf /etc/resolv.conf

touch prepared
read -r _ || true
