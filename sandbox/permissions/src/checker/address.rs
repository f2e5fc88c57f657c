//! Classifies IP addresses as public or private.

use std::net::{IpAddr, Ipv4Addr, UdpSocket};
use std::sync::LazyLock;

use ipnet::IpNet;

/// The networks that are not public: IANA's special-purpose registries, and multicast. In IPv6,
/// only `2000::/3` can be public.
static NON_PUBLIC_NETWORKS: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let nets = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 \
                192.0.2.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
                ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 3fff::/20";
    nets.split_whitespace().filter_map(|net| net.parse().ok()).collect()
});

/// Returns `false` for loopback, private, link-local and other special addresses, including IPv4
/// ones embedded in IPv6.
pub(crate) fn is_public(address: IpAddr) -> bool {
    let embedded_ipv4 =
        |high: u16, low: u16| IpAddr::V4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    let address = match address {
        IpAddr::V6(v6) => match v6.segments() {
            // Mapped, NAT64 and 6to4.
            [0, 0, 0, 0, 0, 0xffff, high, low]
            | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
            | [0x2002, high, low, ..] => embedded_ipv4(high, low),
            _ => address,
        },
        IpAddr::V4(_) => address,
    };
    !NON_PUBLIC_NETWORKS.iter().any(|net| net.contains(&address))
}

/// Whether a package manager may connect to `address` without approval. `was_looked_up` says that
/// the address came from DNS.
pub(crate) fn is_download_address(address: IpAddr, was_looked_up: bool) -> bool {
    // Transparent proxies answer DNS queries from these blocks, which no real network uses.
    const PROXY_BLOCKS: [&str; 3] = ["198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24"];
    let is_from_proxy =
        PROXY_BLOCKS.iter().any(|net| net.parse::<IpNet>().is_ok_and(|net| net.contains(&address)));
    // A public address may still be this machine's own, and only then can it be bound.
    (is_public(address) || was_looked_up && is_from_proxy) && UdpSocket::bind((address, 0)).is_err()
}

#[cfg(test)]
mod tests {
    use super::is_public;

    #[test]
    fn only_public_addresses_are_public_however_they_are_wrapped() {
        let special = "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.0 100.127.255.255 127.0.0.1 127.255.0.9 169.254.0.1 \
                       172.16.0.0 172.31.255.255 192.0.0.8 192.0.2.1 192.168.1.1 198.19.0.1 198.51.100.1 \
                       203.0.113.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 fe80::1 fec0::1 fc00::1 fd12::1 \
                       ff02::1 2001::1 2001:db8::1 3fff::1 5f00::1 64:ff9b:1::1 ::ffff:127.0.0.1 \
                       ::ffff:169.254.0.1 64:ff9b::10.0.0.1 2002:c0a8:101::1";
        let public = "9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 169.253.255.255 172.15.255.255 \
                      172.32.0.0 192.169.0.0 223.255.255.255 2600::1 2001:200::1 ::ffff:11.0.0.1 \
                      64:ff9b::11.0.0.1 2002:b00:1::1";
        for (addresses, expected) in [(special, false), (public, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
