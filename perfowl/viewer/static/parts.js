// Unpacking what `viewer/parts.py` packs.

async function inflate(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

const parseJSON = (bytes) => JSON.parse(new TextDecoder().decode(bytes));

async function openPart(packed) {
  const bytes = await inflate(packed);
  const headLength = new DataView(bytes.buffer).getUint32(0, true);
  const body = bytes.subarray(4 + headLength);

  function floats([offset, length, planes]) {
    const joined = new Uint8Array(length * 8);
    for (const plane of planes) for (let index = 0; index < length; index++) joined[index * 8 + plane] = body[offset++];
    return new Float64Array(joined.buffer);
  }

  function integers([offset, length, planes]) {
    const numbers = new Float64Array(length);
    for (const plane of planes) {
      const weight = 256 ** plane;
      for (let index = 0; index < length; index++) numbers[index] += body[offset++] * weight;
    }
    return numbers;
  }

  return { ...parseJSON(bytes.subarray(4, 4 + headLength)), floats, integers };
}

const unzigzag = (number) => (number & 1 ? -(number + 1) / 2 : number / 2);

function framesOf(part, [numerator, denominator]) {
  const [times, intervals, flags] = ["steps", "rest", "flags"].map((name) => part.integers(part.frames[name]));
  let ticks = part.frames.firstTicks;
  for (let index = 0; index < times.length; index++) {
    const step = unzigzag(times[index]);
    ticks += step;
    times[index] = (ticks * numerator) / (denominator * 1e9);
    intervals[index] = flags[index] & 15 ? NaN : ((step + unzigzag(intervals[index])) * numerator) / (denominator * 1e6);
  }
  return { times, intervals, flags };
}

const qualityOf = (flags) => CATALOGUE.frameQualities[flags & 15];
const jankOf = (flags) => (flags >> 4) & 3;
const isLate = (flags) => Boolean(flags & 64);
