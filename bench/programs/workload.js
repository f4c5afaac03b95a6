// What a gateway's scripts do: JSON, regular expressions, classes, collections, typed arrays, generators, big integers.
let state = 1;
function random(limit) {
  state = (Math.imul(state, 1103515245) + 12345) >>> 0;
  return (state >>> 8) % limit;
}

function digest(text) {
  let sum = 0;
  for (let i = 0; i < text.length; i += 7) sum = (sum * 31 + text.charCodeAt(i)) & 0xffffff;
  return sum;
}

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const syllables = ["ka", "lo", "mi", "ren", "tu", "sha", "vo", "él", "dri", "on"];
const word = () => times(1 + random(3), () => syllables[random(syllables.length)]).join("");

function messages() {
  const sent = times(60, (id) => ({ id, topic: `${word()}/${word()}`, value: random(4000) / 16, tags: [word(), null] }));
  const received = JSON.parse(JSON.stringify(sent, null, 1))
    .filter(({ value }) => value > 40)
    .map((message) => ({ ...message, value: message.value.toFixed(1) }))
    .sort((a, b) => a.value - b.value || a.id - b.id);
  return digest(JSON.stringify(received));
}

function logs() {
  const levels = ["info", "warn", "error"];
  const lines = times(80, (i) => `[${String(i * 37).padStart(6, "0")}] ${levels[random(3)]} ${word()}=${random(999)}`);
  const totals = new Map();
  for (const { groups } of lines.join("\n").matchAll(/^\[\d+\] (?<level>warn|error) (?<key>[^=]+)=(?<value>\d+)$/gm)) {
    const key = groups.key.toUpperCase().replace(/[AEIOU]/g, (vowel) => vowel.toLowerCase());
    totals.set(key, (totals.get(key) ?? 0) + Number(groups.value));
  }
  return digest([...totals].flat().join());
}

class Parser {
  #tokens;
  constructor(text) {
    this.#tokens = text.match(/\d+|\S/g).reverse();
  }
  get next() {
    return this.#tokens.at(-1);
  }
  take() {
    return this.#tokens.pop();
  }
  sum() {
    let value = this.product();
    while (this.next === "+" || this.next === "-") value += this.take() === "+" ? this.product() : -this.product();
    return value;
  }
  product() {
    let value = this.atom();
    while (this.next === "*") value *= this.take() && this.atom();
    return value;
  }
  atom() {
    if (this.next !== "(") return parseInt(this.take());
    this.take();
    const value = this.sum();
    this.take();
    return value;
  }
}

function formula(depth) {
  return depth ? `(${formula(depth - 1)} ${"+-*"[random(3)]} ${formula(random(depth))})` : `${random(20)}`;
}

function formulas() {
  let sum = 0;
  for (const text of times(12, () => formula(5))) {
    const value = new Parser(text).sum();
    if (value !== new Function(`return ${text}`)()) throw new Error(`wrong value for ${text}`);
    sum = (sum + value) | 0;
  }
  return sum;
}

function* smoothed(samples) {
  let level = 0;
  for (const sample of samples) yield (level += (sample - level) * 0.125);
}

function signal() {
  const samples = Int16Array.from(times(500, (i) => 900 * Math.sin(i / 9) + random(200)));
  const view = new DataView(samples.buffer);
  let check = 0xffff;
  for (let i = 0; i < 200; i++) {
    check ^= view.getUint8(i);
    for (let bit = 0; bit < 8; bit++) check = check & 1 ? (check >>> 1) ^ 0xa001 : check >>> 1;
  }
  return check + new Set([...smoothed(samples)].map(Math.round)).size;
}

function power() {
  const modulus = (1n << 255n) - 19n;
  let result = 1n;
  for (let i = 0, base = BigInt(2 + random(1000)); i < 150; i++) {
    if (random(2)) result = (result * base) % modulus;
    base = base ** 2n % modulus;
  }
  return digest(result.toString(16));
}

for (let round = 1; round <= ROUNDS; round++) {
  print([round, messages(), logs(), formulas(), signal(), power()].join(" "));
}
