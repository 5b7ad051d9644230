// NODE_RED is the directory where package.json was installed. MODELS and WINDOWS are as for script.py.
const fs = require("node:fs");
const ort = require(`${process.env.NODE_RED}/node_modules/onnxruntime-node`);

const index = JSON.parse(fs.readFileSync(process.env.WINDOWS));
const stored = fs.readFileSync(process.env.WINDOWS.replace(/json$/, "f32"));
const size = index.keys.length * index.window;
const stations = new Map(
  Object.keys(index.stations).map((name, i) => [
    name,
    { hour: index.hour, values: new Float32Array(stored.buffer, stored.byteOffset + 4 * size * i, size) },
  ]),
);
const session = (task) =>
  ort.InferenceSession.create(`${process.env.MODELS}/${task}.onnx`, {
    intraOpNumThreads: 1,
    interOpNumThreads: 1,
  });

module.exports = {
  httpAdminRoot: false,
  httpNodeRoot: false,
  uiHost: "127.0.0.1",
  telemetry: { enabled: false },
  functionGlobalContext: {
    shared: {
      Float32Array, // a function node's own is another class, which onnxruntime rejects
      ort,
      index,
      stations,
      sessions: { moisture: session("moisture"), irradiance: session("irradiance") },
      examples: JSON.parse(process.env.EXAMPLES),
    },
  },
};
