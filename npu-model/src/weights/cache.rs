//! Decoded weights, kept by content: streams are often copied into a reused buffer, so an address says nothing.

use std::cmp::Reverse;
use std::hash::{BuildHasher, Hash};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Decoder, Filter, SCALE_RECORD, Scales, WeightLayout, decode_scales};
use crate::fault::{Fault, FaultKind, Result};
use crate::memory::{Bus, Role};
use crate::op::{Output, Streams, Weights};
use crate::scale::Scale;
use crate::threads::Pool;

/// When the entries take more bytes than this, all are dropped. Transformed filters can add four times as much.
const CAPACITY: usize = 1 << 29;
/// Streams that differ only where the fingerprint does not look share a bucket of at most this many.
const BUCKET: usize = 16;

/// The bytes of an operation's streams.
pub(crate) type Contents = [Vec<u8>; 4];

/// Values that are made from `K` and the contents of some streams.
pub(crate) struct ContentCache<K, V> {
    buckets: FxHashMap<u64, Vec<(K, Contents, Arc<V>)>>,
    bytes: usize,
}

impl<K, V> Default for ContentCache<K, V> {
    fn default() -> Self {
        ContentCache { buckets: FxHashMap::default(), bytes: 0 }
    }
}

/// Adds a few samples of a stream to a hash.
fn fingerprint(hash: u64, stream: &[u8]) -> u64 {
    let sample =
        |quarter: usize| stream[stream.len() / 4 * quarter..].first_chunk().map(|bytes| u128::from_le_bytes(*bytes));
    if stream.is_empty() {
        hash
    } else {
        FxBuildHasher.hash_one((hash, stream.len(), sample(0), sample(1), sample(2), sample(3)))
    }
}

fn read<'a>(bus: &'a mut Bus, role: Role, streams: &Streams, index: usize) -> Result<&'a [u8]> {
    let span = streams.spans[index].clone();
    if span.is_empty() {
        return Ok(&[]);
    }
    bus.check_alignment(role, streams.region, span.start)?;
    bus.read(role, streams.region, span)
}

pub(crate) fn copy_streams(bus: &mut Bus, pool: &mut Pool, role: Role, streams: &Streams) -> Result<Contents> {
    let mut contents = Contents::default();
    for (index, content) in contents.iter_mut().enumerate() {
        let stream = read(bus, role, streams, index)?;
        *content = vec![0; stream.len()];
        pool.copy(stream, content);
    }
    Ok(contents)
}

impl<K: Hash + Eq, V> ContentCache<K, V> {
    pub fn get(
        &self,
        key: &K,
        bus: &mut Bus,
        pool: &mut Pool,
        role: Role,
        streams: &Streams,
    ) -> Result<Option<Arc<V>>> {
        let mut hash = FxBuildHasher.hash_one(key);
        for index in 0..streams.spans.len() {
            hash = fingerprint(hash, read(bus, role, streams, index)?);
        }
        let mut matches = |contents: &Contents| {
            (0..contents.len()).all(|i| read(bus, role, streams, i).is_ok_and(|bytes| pool.equal(bytes, &contents[i])))
        };
        let mut entries = self.buckets.get(&hash).into_iter().flatten();
        Ok(entries.find(|entry| entry.0 == *key && matches(&entry.1)).map(|entry| entry.2.clone()))
    }

    /// Adds a value that takes `bytes`.
    pub fn insert(&mut self, key: K, contents: Contents, value: Arc<V>, bytes: usize) {
        if self.bytes > CAPACITY {
            *self = Self::default();
        }
        self.bytes += bytes + contents.iter().map(Vec::len).sum::<usize>() + 512;
        let hash = contents.iter().fold(FxBuildHasher.hash_one(&key), |hash, stream| fingerprint(hash, stream));
        let bucket = self.buckets.entry(hash).or_default();
        bucket.truncate(BUCKET - 1);
        bucket.insert(0, (key, contents, value));
    }
}

/// All that decides what a scale stream means, apart from its bytes.
#[derive(PartialEq, Eq, Hash)]
struct ScaleKey {
    channels: usize,
    cores: usize,
    bias_bits: u32,
    rounding: Scale,
}

/// The bytes of weight streams, and how to read them.
pub(crate) type Encoded = (WeightLayout, Contents);

#[derive(Default)]
pub(crate) struct WeightCache {
    filters: ContentCache<WeightLayout, Filter>,
    scales: ContentCache<ScaleKey, Scales>,
}

impl WeightCache {
    pub fn cached_filter(&self, weights: &Weights, bus: &mut Bus, pool: &mut Pool) -> Result<Option<Arc<Filter>>> {
        self.filters.get(&weights.layout, bus, pool, Role::Weights, &weights.streams)
    }

    /// Decodes side by side what operations are expected to need. One that fails does so again when it is needed.
    pub fn decode_all(&mut self, mut encoded: Vec<Encoded>, pool: &mut Pool) {
        // The largest come first, so that no thread is left alone with one at the end.
        encoded.sort_by_key(|(_, contents)| Reverse(contents.iter().map(Vec::len).sum::<usize>()));
        let filters: Vec<OnceLock<Filter>> = encoded.iter().map(|_| OnceLock::new()).collect();
        let next = AtomicUsize::new(0);
        pool.run(pool.threads().min(encoded.len()), &|_, _| {
            let mut decoder = Decoder::default();
            while let index = next.fetch_add(1, Ordering::Relaxed)
                && let Some((layout, contents)) = encoded.get(index)
            {
                if let Ok(filter) = decoder.decode(layout, contents) {
                    filters[index].get_or_init(|| filter);
                }
            }
        });
        for ((layout, contents), filter) in encoded.into_iter().zip(filters) {
            if let Some(filter) = filter.into_inner() {
                let bytes = filter.bytes();
                self.filters.insert(layout, contents, Arc::new(filter), bytes);
            }
        }
    }

    pub fn filter(
        &mut self,
        Weights { layout, streams }: &Weights,
        bus: &mut Bus,
        pool: &mut Pool,
    ) -> Result<Arc<Filter>> {
        if let Some(filter) = self.filters.get(layout, bus, pool, Role::Weights, streams)? {
            return Ok(filter);
        }
        let contents = copy_streams(bus, pool, Role::Weights, streams)?;
        let filter = Decoder::default().decode(layout, &contents).map_err(|(stream, problem)| {
            let cause = format!("the weights are corrupt or not for the {}: {problem}", layout.variant);
            stream_fault(cause, bus, streams, stream)
        })?;
        let filter = Arc::new(filter);
        self.filters.insert(*layout, contents, filter.clone(), filter.bytes());
        Ok(filter)
    }

    /// The scale of each of `channels` output channels, if they have their own.
    pub fn scales(
        &mut self,
        output: &Output,
        channels: usize,
        bus: &mut Bus,
        pool: &mut Pool,
    ) -> Result<Option<Arc<Scales>>> {
        let Some(format) = &output.channel_scales else { return Ok(None) };
        let streams = &format.streams;
        let cores = format.cores;
        let rounding = Scale { multiplier: 0, shift: 0, ..output.scale };
        let key = ScaleKey { channels, cores, bias_bits: format.bias_bits, rounding };
        if let Some(scales) = self.scales.get(&key, bus, pool, Role::Scales, streams)? {
            return Ok(Some(scales));
        }
        let contents = copy_streams(bus, pool, Role::Scales, streams)?;
        for (core, content) in contents.iter().enumerate().take(cores) {
            let length = content.len();
            let needed = (channels + cores - 1 - core) / cores * SCALE_RECORD;
            if length < needed {
                let cause = format!("the scale stream has {length} bytes where the operation needs {needed}");
                return Err(stream_fault(cause, bus, streams, core));
            }
        }
        let scales: Arc<Scales> =
            decode_scales(format, &contents.each_ref().map(Vec::as_slice), channels, rounding).into();
        self.scales.insert(key, contents, scales.clone(), scales.bytes());
        Ok(Some(scales))
    }
}

fn stream_fault(cause: String, bus: &Bus, streams: &Streams, index: usize) -> Box<Fault> {
    let address = bus.regions.address(streams.region, streams.spans[index].start);
    Fault::new(FaultKind::Weights, cause).at(Some(streams.region), address)
}
