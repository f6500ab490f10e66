//! How a volume's size is limited, and what that takes from its pool.

use serde::{Deserialize, Serialize};

use super::Quantity;

pub const IMAGE_BLOCK_BYTES: u32 = 4096;
/// From an image volume's directory to its data. While the image is not mounted, there is no such path.
pub const IMAGE_DATA: &str = "mount/data";
const MIB: u64 = 1 << 20;

/// What keeps a volume to its size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Limit {
    /// Nothing: it is a plain directory.
    #[default]
    None,
    /// A project quota of its file system.
    Quota,
    /// A file system of its own, in a preallocated file.
    Image,
}

impl Limit {
    const SPELLINGS: [(&str, Self); 3] =
        [("directory", Self::None), ("quota", Self::Quota), ("image", Self::Image)];

    pub(crate) fn parse(text: &str) -> Option<Self> {
        super::by_spelling(&Self::SPELLINGS, text)
    }

    pub(crate) fn as_str(self) -> &'static str {
        super::spelling_of(&Self::SPELLINGS, &self)
    }

    /// The bytes of its pool that a volume needs to hold `size`, with its own directories and extents.
    pub(crate) fn footprint(self, size: Quantity) -> u64 {
        match self {
            Self::None => 0,
            Self::Quota => with_slack(size).checked_next_multiple_of(64 << 10).unwrap_or(u64::MAX),
            Self::Image => ImageGeometry::holding(size).bytes(),
        }
    }

    /// The largest size whose footprint is within `bytes`.
    pub(crate) fn largest_within(self, bytes: u64) -> Quantity {
        let grow = |size: u64, bit: u32| {
            Some(size | 1 << bit)
                .filter(|more| self.footprint(Quantity(*more)) <= bytes)
                .unwrap_or(size)
        };
        Quantity((0..63).rev().fold(0, grow))
    }
}

fn with_slack(size: Quantity) -> u64 {
    size.0.saturating_add(size.0 / 64).saturating_add(32 << 10)
}

/// An ext4 file system that holds at least a given size, whether it was made so or grown.
pub struct ImageGeometry {
    pub blocks: u64,
    pub inodes: u64,
    pub journal_mebibytes: u64,
}

impl ImageGeometry {
    const GROUP_BYTES: u64 = 128 * MIB;
    /// One for each 8 KiB. Growth adds groups like the first, so a small image has a whole group's too.
    const GROUP_INODES: u64 = 16_384;
    const GROUP_OVERHEAD_BYTES: u64 = Self::GROUP_INODES * 256 + 2 * 4096;

    pub fn holding(size: Quantity) -> Self {
        let journal_mebibytes = (size.0 / 64 / MIB).clamp(4, 64);
        // ext4 keeps 2% of the blocks from everyone, up to 16 MiB.
        let withheld = (size.0 / 40).min(16 * MIB);
        let payload = with_slack(size).saturating_add(withheld + (journal_mebibytes + 1) * MIB);
        let groups = payload.div_ceil(Self::GROUP_BYTES - Self::GROUP_OVERHEAD_BYTES);
        let bytes = payload.saturating_add(groups * Self::GROUP_OVERHEAD_BYTES);
        Self {
            blocks: bytes.div_ceil(MIB) * (MIB / u64::from(IMAGE_BLOCK_BYTES)),
            inodes: (groups * Self::GROUP_INODES).min(i32::MAX.unsigned_abs().into()),
            journal_mebibytes,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.blocks.saturating_mul(IMAGE_BLOCK_BYTES.into())
    }
}

/// Whether a class wants its sizes kept to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enforce {
    Auto,
    Always,
    Never,
}

impl Enforce {
    pub const SPELLINGS: [(&str, Self); 3] =
        [("auto", Self::Auto), ("always", Self::Always), ("never", Self::Never)];
}

/// Which limits a pool can set now, or why it cannot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// A project quota.
    pub quota: Result<(), String>,
    /// An image.
    pub image: Result<(), String>,
}

impl Limits {
    /// Neither kind, for one reason.
    pub fn none(why: &str) -> Self {
        Self { quota: Err(why.to_owned()), image: Err(why.to_owned()) }
    }

    pub(crate) fn choose(&self, enforce: Enforce) -> Result<Limit, String> {
        match (enforce, &self.quota, &self.image) {
            (Enforce::Never, ..) | (Enforce::Auto, Err(_), _) => Ok(Limit::None),
            (_, Ok(()), _) => Ok(Limit::Quota),
            (_, _, Ok(())) => Ok(Limit::Image),
            (_, Err(quota), Err(image)) if quota == image => Err(image.clone()),
            (_, Err(quota), Err(image)) => Err(format!("{quota}, and {image}")),
        }
    }
}

/// What a volume holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// The blocks that it takes, so holes do not count.
    pub bytes: u64,
    /// Its files, directories and links.
    pub inodes: u64,
}

/// Adds files up. Each name of a file counts for its share, which needs no memory of the files seen.
#[derive(Default)]
pub struct UsageTally {
    bytes: u128,
    inodes: u128,
}

impl UsageTally {
    const WHOLE: u128 = 1 << 48;

    pub fn add(&mut self, bytes: u64, names: u32) {
        let share = Self::WHOLE / u128::from(names.max(1));
        self.bytes = self.bytes.saturating_add(u128::from(bytes) * share);
        self.inodes += share;
    }

    pub fn usage(&self) -> Usage {
        let whole = |shares: u128| shares.div_ceil(Self::WHOLE).try_into().unwrap_or(u64::MAX);
        Usage { bytes: whole(self.bytes), inodes: whole(self.inodes) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_size_for_some_room_fits_it_and_no_larger_one_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for limit in [Limit::Quota, Limit::Image].into_iter().cycle().take(2000) {
            let room = (random.u64(..) >> random.u32(2..38)).max(16 * MIB);
            let Quantity(size) = limit.largest_within(room);
            let [fitting, next] = [size, size + 1].map(|size| limit.footprint(Quantity(size)));
            assert!(size < fitting && fitting <= room && room < next, "{limit:?} in {room}");
        }
        assert_eq!(Limit::Image.footprint(Quantity(u64::MAX)), u64::MAX);
    }

    #[test]
    fn a_file_with_three_names_counts_once() {
        let mut tally = UsageTally::default();
        (0..3).for_each(|_| tally.add(4096, 3));
        assert_eq!(tally.usage(), Usage { bytes: 4096, inodes: 1 });
    }
}
