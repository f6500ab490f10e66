//! Which addresses an API object may make the agent connect to.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

/// This machine itself, and where clouds keep their metadata services.
const DEFAULT_DENY: [&str; 5] =
    ["127.0.0.0/8", "::1/128", "169.254.0.0/16", "fe80::/10", "fd00:ec2::254/128"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DialFilter {
    pub deny: Vec<IpNet>,
    /// Exceptions to `deny`.
    pub allow: Vec<IpNet>,
}

impl Default for DialFilter {
    fn default() -> Self {
        Self {
            deny: DEFAULT_DENY.iter().filter_map(|network| network.parse().ok()).collect(),
            allow: Vec::new(),
        }
    }
}

impl DialFilter {
    pub fn allows(&self, address: IpAddr) -> bool {
        let forms = forms(address);
        let is_in = |networks: &[IpNet]| {
            networks.iter().any(|network| forms.iter().any(|form| network.contains(form)))
        };
        // Never a server's. The kernel takes the unspecified address to mean this machine.
        let is_special = forms.iter().any(|form| {
            form.is_unspecified() || form.is_multicast() || *form == Ipv4Addr::BROADCAST
        });
        is_in(&self.allow) || !(is_special || is_in(&self.deny))
    }
}

/// The address, and its twin in the other family if it has one.
fn forms(address: IpAddr) -> [IpAddr; 2] {
    let twin = match address {
        IpAddr::V4(v4) => v4.to_ipv6_mapped().into(),
        IpAddr::V6(v6) => match (v6.segments(), v6.octets()) {
            // IPv4-mapped, and the well-known prefix of NAT64.
            ([0, 0, 0, 0, 0, 0xffff, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..], [.., a, b, c, d]) => {
                [a, b, c, d].into()
            }
            _ => address,
        },
    };
    [address, twin]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(filter: &DialFilter, address: &str) -> bool {
        filter.allows(address.parse().unwrap())
    }

    #[test]
    fn by_default_this_machine_and_link_local_addresses_are_denied_in_every_form() {
        let denied = "127.0.0.1 127.9.9.9 ::1 169.254.169.254 fe80::1 fd00:ec2::254 0.0.0.0 :: 224.0.0.1 ff02::1 255.255.255.255 \
                      ::ffff:127.0.0.1 ::ffff:169.254.169.254 ::ffff:0.0.0.0 64:ff9b::169.254.169.254";
        for address in denied.split_whitespace() {
            assert!(!allows(&DialFilter::default(), address), "{address}");
        }
        for address in ["192.168.1.9", "10.0.0.1", "::ffff:10.0.0.1", "2001:db8::1", "fd00::1"] {
            assert!(allows(&DialFilter::default(), address), "{address}");
        }
    }

    #[test]
    fn allow_makes_exceptions_to_deny_in_either_family() {
        let networks = |text: &str| vec![text.parse().unwrap()];
        let filter =
            DialFilter { deny: networks("::ffff:10.0.0.0/104"), allow: networks("10.1.0.0/16") };
        for (address, expected) in [
            ("10.0.0.1", false),
            ("10.1.0.1", true),
            ("::ffff:10.1.0.1", true),
            ("127.0.0.1", true),
            ("0.0.0.0", false),
        ] {
            assert_eq!(allows(&filter, address), expected, "{address}");
        }
    }
}
