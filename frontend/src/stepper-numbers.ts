// Values as text, by the same rules as gpulab/display/value_grid.py and gpulab/tools/trace/scene.py.

import type { Kind, PackedTrace } from "./stepper-recording";

const LONGEST_WHOLE = 8;
/** An address this close to an array is shown as an index into it. */
const NEAR = 1n << 18n;

function half(bits: number): number {
  const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, (bits >> 10) & 31, bits & 1023];
  if (exponent === 31) return fraction ? Number.NaN : sign * Number.POSITIVE_INFINITY;
  return sign * (exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24);
}

/** It is the upper half of a float32. */
const bfloat16 = (bits: number) => new DataView(Uint32Array.of(bits << 16).buffer).getFloat32(0, true);

/** The number with the fewest digits that rounds to this float32. */
function shortest(value: number): number {
  for (let digits = 1; digits < 9; digits++) {
    const rounded = Number(value.toPrecision(digits));
    if (Math.fround(rounded) === value) return rounded;
  }
  return Number(value.toPrecision(9));
}

function floatText(value: number, isSingle: boolean): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "nan" : value > 0 ? "inf" : "-inf";
  if (value === 0) return Object.is(value, -0) ? "-0" : "0";
  const shown = isSingle ? shortest(value) : value;
  if (Math.abs(value) >= 1e-4 && Math.abs(value) < 1e9) return String(shown);
  return shown.toExponential().replace(/(?<=e[+-])(?=\d$)/, "0");
}

export function integer(bytes: DataView, kind: Kind): bigint {
  let bits = 0n;
  for (let index = bytes.byteLength; index--; ) bits = (bits << 8n) | BigInt(bytes.getUint8(index));
  return kind === "i" ? BigInt.asIntN(8 * bytes.byteLength, bits) : bits;
}

export function numberText(bytes: DataView, kind: Kind): string {
  const size = bytes.byteLength;
  if (kind === "bf16") return floatText(bfloat16(bytes.getUint16(0, true)), true);
  if (kind !== "f") {
    const value = integer(bytes, kind);
    return kind === "V" ? `0x${value.toString(16).padStart(2 * size, "0")}` : String(value);
  }
  if (size === 8) return floatText(bytes.getFloat64(0, true), false);
  return floatText(size === 4 ? bytes.getFloat32(0, true) : half(bytes.getUint16(0, true)), true);
}

/** The numbers in a register, each with what follows the register's name, as in gpulab/tools/trace/formats.py. */
export function readableRows(kind: Kind): [label: string, text: (bytes: DataView) => string][] {
  if (kind === "f64/2") return [[" (half a double)", (bytes) => numberText(bytes, "V")]];
  if (kind !== "f16x2" && kind !== "bf16x2") return [["", (bytes) => numberText(bytes, kind)]];
  const textAt = (offset: number) => (bytes: DataView) =>
    numberText(new DataView(bytes.buffer, offset, 2), kind === "f16x2" ? "f" : "bf16");
  return [
    [" low", textAt(0)],
    [" high", textAt(2)],
  ];
}

/** A long fraction is cut after four figures, and an ellipsis says so. */
export function brief(text: string): string {
  const [, sign, whole, fraction, exponent] = /^(-?)(\d+)\.(\d+)(e.*|)$/.exec(text) ?? [];
  if (text.length <= LONGEST_WHOLE || !whole || !fraction) return text;
  const kept = whole === "0" ? 4 + fraction.search(/[^0]/) : Math.max(4 - whole.length, 1);
  return fraction.length <= kept + 1 ? text : `${sign}${whole}.${fraction.slice(0, kept)}…${exponent}`;
}

/** The simulator's addresses mean nothing to a reader, so they become indices into their array. */
export function asIndices(
  values: (bigint | null)[],
  arrays: PackedTrace["arrays"],
): { name: string; texts: string[] } | null {
  const known = values.filter((value) => value !== null);
  const [lowest] = known.sort((one, other) => Number(one - other));
  if (lowest === undefined) return null;
  const [nearest] = arrays
    .map((array) => ({ ...array, address: BigInt(array.address) }))
    .filter(({ address, size }) => known.every((at) => address - NEAR <= at && at <= address + BigInt(size) + NEAR))
    .map((array) => ({ ...array, low: Number(lowest - array.address) }))
    .map((array) => ({ ...array, distance: Math.max(-array.low, array.low + 1 - array.size, 0) }))
    .sort((one, other) => one.distance - other.distance);
  if (!nearest) return null;
  const { name, address, size, itemsize, lead, low } = nearest;
  const isInside = 0 <= low && low <= size && lowest % BigInt(itemsize) === 0n;
  if (address < 2 ** 32 && !isInside) return null; // It may be just a number.
  const index = (value: bigint) => floatText((Number(value - address) - lead) / itemsize, false);
  return { name, texts: values.map((value) => (value === null ? "" : index(value))) };
}
