// Rates and quantiles, from successive readings of /metrics.

const KEPT = 60;
const WINDOW = 5;
const SAMPLE = /^plait_(\w+)\{(.*)\} (\S+)$/gm;
const LABEL = /(\w+)="((?:[^"\\]|\\.)*)"/g;

const unescaped = (text) => text.replace(/\\(.)/g, (_, next) => (next === "n" ? "\n" : next));

/** The samples of each model and of each cache. */
function parse(text) {
  const reading = { model: new Map(), cache: new Map() };
  for (const [, name, labelText, value] of text.matchAll(SAMPLE)) {
    const labels = Object.fromEntries([...labelText.matchAll(LABEL)].map(([, key, raw]) => [key, unescaped(raw)]));
    for (const [kind, owners] of Object.entries(reading)) {
      if (!(kind in labels)) continue;
      if (!owners.has(labels[kind])) owners.set(labels[kind], []);
      owners.get(labels[kind]).push({ name, labels, value: Number(value) });
    }
  }
  return reading;
}

const total = (samples = [], name, accepts = () => true) =>
  samples.reduce((sum, sample) => (sample.name === name && accepts(sample.labels) ? sum + sample.value : sum), 0);

/** Interpolates within a bucket, as Prometheus does. Counts are cumulative. */
function quantile(share, buckets) {
  const rank = share * buckets.at(-1)?.count;
  if (!(rank > 0)) return NaN;
  const position = buckets.findIndex((bucket) => bucket.count >= rank);
  const [low, high] = [buckets[position - 1] ?? { bound: 0, count: 0 }, buckets[position]];
  if (position === buckets.length - 1) return low.bound;
  return low.bound + ((high.bound - low.bound) * (rank - low.count)) / (high.count - low.count);
}

/** A figure is NaN where there was nothing to measure. */
function between(earlier, later, model) {
  const [before, after] = [earlier.model.get(model), later.model.get(model) ?? []];
  const gain = (name, accepts) => {
    const change = total(after, name, accepts) - total(before, name, accepts);
    return change < 0 ? NaN : change; // the counters started again
  };
  const buckets = after
    .filter((sample) => sample.name === "request_seconds_bucket")
    .map(({ name, labels: { le } }) => ({ bound: Number(le), count: gain(name, (labels) => labels.le === le) }));
  const seconds = later.time - earlier.time;
  return {
    rate: gain("requests_total") / seconds,
    failures: gain("requests_total", (labels) => labels.status !== "200") / seconds,
    median: quantile(0.5, buckets),
    tail: quantile(0.99, buckets),
    group: gain("group_size_sum") / gain("group_size_count"),
    answered: total(after, "requests_total"),
    executions: total(after, "group_size_count"),
  };
}

export class History {
  #readings = [];

  add(text, time) {
    this.#readings = [...this.#readings.slice(-KEPT), { ...parse(text), time }];
  }

  /** Over the last few readings. */
  recent(model) {
    const readings = this.#readings.slice(-WINDOW - 1);
    return readings.length ? between(readings[0], readings.at(-1), model) : {};
  }

  /** From each reading to the next. */
  series(model) {
    return this.#readings.slice(1).map((later, position) => between(this.#readings[position], later, model));
  }

  cacheHits() {
    return [...(this.#readings.at(-1)?.cache ?? [])].map(([name, samples]) => {
      const [hits, misses, fromDisk] = ["hits", "misses", "disk_hits"].map((kind) => total(samples, `cache_${kind}_total`));
      return { name, share: (hits + fromDisk) / (hits + misses) };
    });
  }
}
