// Numbers for people.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const BYTE_UNITS = ["B", "kB", "MB", "GB", "TB", "PB"];

export const count = (value) => whole.format(value);
export const rate = (value) => (value < 10 ? tenths : whole).format(value);
export const short = (value) => (value < 10_000 ? rate(value) : brief.format(value));
export const moment = (seconds) => new Date(seconds * 1000).toLocaleString();
export const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString();

export function counted(value, one, many = `${one}s`) {
  return `${count(value)} ${value === 1 ? one : many}`;
}

export function bytes(value) {
  const power = Math.min(Math.floor(Math.log10(Math.max(value, 1)) / 3), BYTE_UNITS.length - 1);
  return `${tenths.format(value / 1000 ** power)} ${BYTE_UNITS[power]}`;
}

export function duration(seconds) {
  const pair = (size, unit, lesserSize, lesserUnit) => {
    const rest = Math.floor((seconds % size) / lesserSize);
    return `${Math.floor(seconds / size)}${unit}${rest ? ` ${rest}${lesserUnit}` : ""}`;
  };
  if (seconds >= 86400) return pair(86400, "d", 3600, "h");
  if (seconds >= 3600) return pair(3600, "h", 60, "m");
  if (seconds >= 60) return pair(60, "m", 1, "s");
  return `${rate(seconds)}s`;
}

export const pace = ([count, seconds]) => `${whole.format(count)} in ${seconds} s`;
