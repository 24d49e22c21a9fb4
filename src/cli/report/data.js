// Reads what page_data.cc wrote, into one typed array for each property.

class Reader {
  constructor(bytes) {
    this.bytes = bytes;
    this.position = 0;
    this.decoder = new TextDecoder();
  }

  number() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.position++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  }

  text() {
    const length = this.number();
    this.position += length;
    return this.decoder.decode(this.bytes.subarray(this.position - length, this.position));
  }

  list(readItem) {
    return Array.from({ length: this.number() }, readItem);
  }
}

const [ALLOCATION, SLEEP, WAKE, FREE_OF_NEWEST] = [0, 1, 2, 3];

// Block b is live after each event from born[b] to died[b] - 1. Blocks are in order of birth.
// `awake` is `live` without the blocks of sleeping tags, and the peak event is where it is highest.
function readPlace(reader, tagNames) {
  const name = reader.text();
  let span = 0;
  const regions = reader.list(() => {
    const region = { address: BigInt(reader.text()), offset: span };
    span += reader.number();
    return region;
  });

  const events = reader.number();
  const [time, live, reserved, offset, size] = [0, 0, 0, 0, 0].map(() => new Float64Array(events));
  const [born, died, site, stream] = [0, 0, 0, 0].map(() => new Uint32Array(events));
  const hasTags = reader.number() > 0;
  const awake = hasTags ? new Float64Array(events) : live;
  const tagNumber = new Uint16Array(hasTags ? events : 0);
  const tagsByNumber = []; // The number 0 is for no tag.
  let [blocks, now, liveBytes, asleepBytes, peakEvent, peakLive, peakReserved] = [0, 0, 0, 0, 0, 0, 0];
  for (let event = 0; event < events; event++) {
    time[event] = now += reader.number();
    reserved[event] = reader.number();
    const number = hasTags ? reader.number() : 0;
    const tag = number > 0 ? (tagsByNumber[number] ??= new TagHistory(tagNames[number - 1])) : null;
    if (tag) {
      tag.addBytes(event, reader.number(), reader.number());
      asleepBytes -= tag.asleepBytes;
    }
    const code = reader.number();
    const liveBefore = liveBytes;
    if (code >= FREE_OF_NEWEST) {
      const block = blocks - 1 - (code - FREE_OF_NEWEST);
      died[block] = event;
      liveBytes -= size[block];
    } else if (code === SLEEP || code === WAKE) {
      tag.addChange(event, code === SLEEP, reader.number());
    } else if (code === ALLOCATION) {
      if (tag) tagNumber[blocks] = number;
      born[blocks] = event;
      died[blocks] = events;
      offset[blocks] = reader.number();
      liveBytes += size[blocks] = reader.number();
      site[blocks] = reader.number();
      stream[blocks++] = reader.number();
    }
    if (tag) {
      tag.liveBytes += liveBytes - liveBefore;
      asleepBytes += tag.asleepBytes;
    }
    live[event] = liveBytes;
    awake[event] = liveBytes - asleepBytes;
    if (awake[event] > awake[peakEvent]) peakEvent = event;
    peakLive = Math.max(peakLive, liveBytes);
    peakReserved = Math.max(peakReserved, reserved[event]);
  }
  const tags = tagsByNumber.filter(Boolean);
  return {
    name, regions, span, events, time, live, awake, reserved, peakEvent, peakLive, peakReserved,
    blocks, born, died, offset, size, site, stream, tagNumber, tagsByNumber, tags,
    figures: reader.list(() => [reader.text(), reader.text()]),
    changes: tags.flatMap((tag) => tag.changes).sort((a, b) => a.event - b.event),
    hasTimes: now > time[0],
    hasSites: site.some((index) => index > 0),
  };
}

async function readTrace(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const reader = new Reader(new Uint8Array(await new Response(stream).arrayBuffer()));
  const trace = {
    title: reader.text(),
    version: reader.number(),
    notes: reader.list(() => reader.text()),
    unknownFrees: reader.number(),
    failedAllocations: reader.number(),
    cutOffLine: reader.number(),
    foreignLines: reader.number(),
    streams: reader.list(() => reader.text()),
    sites: [{ id: "", name: "(no site recorded)", stack: "" }].concat(
      reader.list(() => ({ id: reader.text(), name: reader.text(), stack: reader.text() }))),
  };
  const tagNames = reader.list(() => reader.text());
  trace.places = reader.list(() => readPlace(reader, tagNames)).filter((place) => place.events > 0);
  return trace;
}

// The number of leading indices below `count` for which `holds`.
function countWhile(count, holds) {
  let low = 0;
  while (low < count) {
    const middle = (low + count) >>> 1;
    if (holds(middle)) low = middle + 1;
    else count = middle;
  }
  return low;
}

function formatCount(count) {
  return count.toLocaleString("en-US");
}

// `detail` is the smallest difference that must show.
function formatScaled(value, units, base, detail) {
  let unit = 0;
  while (unit + 1 < units.length && value >= base ** (unit + 1)) unit++;
  const scale = base ** unit;
  const places = detail ? Math.ceil(Math.log10(scale / detail)) + 1 : 2;
  return `${Number((value / scale).toFixed(Math.max(0, Math.min(places, 12))))} ${units[unit]}`;
}

function formatBytes(bytes) {
  return formatScaled(bytes, ["B", "KiB", "MiB", "GiB", "TiB"], 1024);
}

function formatTime(nanoseconds, detail) {
  return formatScaled(nanoseconds, ["ns", "µs", "ms", "s"], 1000, detail);
}

function formatAddress(place, offset) {
  const { regions } = place;
  const region = regions[countWhile(regions.length, (i) => regions[i].offset <= offset) - 1];
  return "0x" + (region.address + BigInt(Math.round(offset - region.offset))).toString(16);
}

// Class n holds the sizes above 2^(n-1), up to 2^n.
function sizeClass(bytes) {
  return bytes > 2 ** 31 ? 31 + sizeClass(Math.ceil(bytes / 2 ** 31)) : 32 - Math.clz32(bytes - 1);
}
