//! Makes WAV files.

/// One channel of 16 bits.
pub fn wav(rate: u32, samples: &[u8]) -> Vec<u8> {
    let length = samples.len() as u32;
    let format = [&b"\x01\0\x01\0"[..], &rate.to_le_bytes(), &(2 * rate).to_le_bytes(), b"\x02\0\x10\0"].concat();
    let start = [&b"RIFF"[..], &(36 + length).to_le_bytes(), b"WAVEfmt \x10\0\0\0"].concat();
    [&start[..], &format, b"data", &length.to_le_bytes(), samples].concat()
}
