//! Users and groups, as a container and as the host knows them.

/// Who owns a directory. `None` leaves it to the agent's own user or group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Owner {
    /// The user.
    pub uid: Option<u32>,
    /// The group.
    pub gid: Option<u32>,
}

/// `count` ids that start at `container` inside a container and at `host` outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IdRange {
    container: u32,
    host: u32,
    count: u32,
}

impl IdRange {
    /// Reads `container:host:count`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(':').map(|number| number.parse::<u32>().ok());
        let (container, host, count) = (numbers.next()??, numbers.next()??, numbers.next()??);
        // No range reaches `u32::MAX`, which `chown` takes to mean "leave it".
        container.max(host).checked_add(count)?;
        (count > 0 && numbers.next().is_none()).then_some(Self { container, host, count })
    }

    pub fn overlaps(self, other: Self) -> bool {
        let meet =
            |ours: u32, theirs: u32| ours < theirs + other.count && theirs < ours + self.count;
        meet(self.container, other.container) || meet(self.host, other.host)
    }

    fn to_host(self, id: u32) -> Option<u32> {
        id.checked_sub(self.container)
            .filter(|offset| *offset < self.count)
            .map(|offset| self.host + offset)
    }
}

/// The container runtime's remapping of users and groups. An empty map changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IdMaps {
    pub users: Vec<IdRange>,
    pub groups: Vec<IdRange>,
}

/// A container's id that no id on the host stands for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{kind} {id} is not mapped by {kind}_map in the [ids] table of holdall's config; choose a mapped {kind}"
)]
pub struct UnmappedId {
    kind: &'static str,
    id: u32,
}

impl IdMaps {
    pub fn to_host(&self, owner: Owner) -> Result<Owner, UnmappedId> {
        let map = |kind, ranges: &[IdRange], id: Option<u32>| match id {
            Some(id) if !ranges.is_empty() => ranges
                .iter()
                .find_map(|range| range.to_host(id))
                .map(Some)
                .ok_or(UnmappedId { kind, id }),
            unchanged => Ok(unchanged),
        };
        Ok(Owner {
            uid: map("uid", &self.users, owner.uid)?,
            gid: map("gid", &self.groups, owner.gid)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_mapped_only_inside_a_range() {
        let users = ["0:100000:1000", "2000:5000:1"].map(|text| IdRange::parse(text).unwrap());
        let maps = IdMaps { users: users.to_vec(), groups: vec![] };
        for (uid, expected) in
            [(0, Some(100_000)), (999, Some(100_999)), (1000, None), (2000, Some(5000))]
        {
            let mapped = maps.to_host(Owner { uid: Some(uid), gid: Some(7) }).ok();
            assert_eq!(mapped, expected.map(|uid| Owner { uid: Some(uid), gid: Some(7) }), "{uid}");
        }
    }

    #[test]
    fn a_range_must_be_three_numbers_that_fit() {
        for text in ["", "0:1", "0:1:0", "0:1:2:3", "0:-1:5", "0:4294967295:1", "a:b:c"] {
            assert_eq!(IdRange::parse(text), None, "{text}");
        }
    }
}
