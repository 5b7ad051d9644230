// The body of the function node. It keeps the windows and runs both models on every reading, but
// skips the feature code: a real row of features, with the window's latest changes copied in,
// stands in for it. So it does less work than a flow that gave real forecasts.
const { Float32Array, ort, index, stations, sessions, examples } = global.get("shared");
const { keys, window } = index;
const name = msg.topic.split("/")[1];
const hour = Math.ceil(Date.parse(msg.payload.time) / 3.6e6);
if (!Number.isFinite(hour)) return null;

if (!stations.has(name)) stations.set(name, { hour, values: new Float32Array(keys.length * window) });
const station = stations.get(name);
const { values } = station;
if (hour < station.hour) return null;
if (hour > station.hour) values.copyWithin(0, Math.min(hour - station.hour, window));
station.hour = hour;
keys.forEach((key, row) => {
  const value = msg.payload[key];
  values[(row + 1) * window - 1] = Number.isFinite(value) ? value : NaN;
});

const iso = (ms) => new Date(ms).toISOString();
const head = {
  station: name,
  origin: iso(hour * 3.6e6),
  issued: iso(Date.now()),
  valid_until: iso((hour + 3) * 3.6e6),
  status: "ok",
};
const answers = [];
for (const [task, unit, scale] of [["moisture", "m3/m3", 1e4], ["irradiance", "W/m2", 1]]) {
  const features = new Float32Array(examples[task]);
  for (let i = 0; i < 8; i++) features[i] = values[window - 2 - i] - values[window - 1] || 0;
  const input = new ort.Tensor("float32", features, [1, features.length]);
  const { data } = (await (await sessions[task]).run({ features: input })).bands;
  const rounded = [];
  for (const value of data) rounded.push(Math.round(value * scale) / scale);
  const n = data.length / 3;
  const [p10, p50, p90] = [0, 1, 2].map((k) => rounded.slice(k * n, (k + 1) * n));
  answers.push({
    topic: `fieldcast/${name}/${task}`,
    payload: JSON.stringify({ ...head, model: task, unit, p10, p50, p90 }),
  });
}
return [answers];
