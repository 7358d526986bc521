// SPDX-License-Identifier: GPL-2.0
// Makes the tun netdevs tun0 and tun1, prints "ready", and then copies each one's packets to the other.
#include <err.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

static struct pollfd open_tun(int number)
{
    struct ifreq request = {.ifr_flags = IFF_TUN | IFF_NO_PI};
    const int fd = open("/dev/net/tun", O_RDWR);
    snprintf(request.ifr_name, sizeof(request.ifr_name), "tun%d", number);
    if (fd < 0 || ioctl(fd, TUNSETIFF, &request) != 0)
        err(1, "%s", request.ifr_name);
    return (struct pollfd){.fd = fd, .events = POLLIN};
}

int main(void)
{
    static char packet[1 << 16];
    struct pollfd ends[] = {open_tun(0), open_tun(1)};
    puts("ready");
    fflush(stdout);
    while (poll(ends, 2, -1) > 0) {
        for (int i = 0; i < 2; ++i) {
            const ssize_t bytes = ends[i].revents & POLLIN ? read(ends[i].fd, packet, sizeof(packet)) : 0;
            // A netdev that is not up yet refuses what the other sends.
            if (bytes > 0 && write(ends[1 - i].fd, packet, bytes) != bytes)
                warn("tun%d", 1 - i);
        }
    }
    err(1, "poll");
}
