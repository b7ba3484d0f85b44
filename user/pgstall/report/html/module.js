// SPDX-License-Identifier: MIT
// Runs pgstall's own report code, and gives it the JSON library that arch/wasm32/ declares.
/* exported loadModule */
/* global BigInt, byId, bytesOf */
"use strict";

// jansson's json_type.
const [OBJECT, ARRAY, STRING, INTEGER, REAL, TRUE, FALSE, NULL] = Array(8).keys();

// excerpt.c writes an integer that a Number cannot hold as {int64: "digits"}.
function jsonType(value) {
  if (typeof value === "number") return Number.isSafeInteger(value) ? INTEGER : REAL;
  if (typeof value === "string") return STRING;
  if (typeof value === "boolean") return value ? TRUE : FALSE;
  if (value === null) return NULL;
  if (Array.isArray(value)) return ARRAY;
  return value.int64 ? INTEGER : OBJECT;
}

// Copies strings into and out of the module's memory. `exported` gives the module's exports.
function stringsOf(exported) {
  const decoder = new TextDecoder(), encoder = new TextEncoder();
  const literals = new Map(), copies = new Map();

  function read(address) {
    const bytes = new Uint8Array(exported().memory.buffer, address);
    return decoder.decode(bytes.subarray(0, bytes.indexOf(0)));
  }

  function literal(address) {
    return literals.get(address) ?? literals.set(address, read(address)).get(address);
  }

  // The lines repeat a few strings very often, so each is copied once and kept.
  function copy(text) {
    if (!copies.has(text)) {
      const bytes = encoder.encode(`${text}\0`), address = exported().malloc(bytes.length);
      if (!address) throw new Error("out of memory");
      new Uint8Array(exported().memory.buffer).set(bytes, address);
      copies.set(text, { address, length: bytes.length - 1 });
    }
    return copies.get(text);
  }

  return { read, literal, copy };
}

// json_pack(). `at` is the address of its variable arguments, each aligned to its own size.
function packed(format, memory, at, read, valueOf) {
  const tokens = format.match(/s\??|[^\s:,]/g);
  let next = 0;

  function argument(size) {
    at = Math.ceil(at / size) * size + size;
    return at - size;
  }

  function value() {
    const token = tokens[next++], made = token === "{" ? {} : [];
    switch (token) {
    case "{": case "[":
      while (!"}]".includes(tokens[next])) made[token === "{" ? value() : made.length] = value();
      next++;
      return made;
    case "s": case "s?": {
      const address = memory.getUint32(argument(4), true);
      return address ? read(address) : null;
    }
    case "o": return valueOf(memory.getUint32(argument(4), true));
    case "b": return memory.getInt32(argument(4), true) !== 0;
    case "i": return memory.getInt32(argument(4), true);
    case "I": return Number(memory.getBigInt64(argument(8), true));
    case "f": return memory.getFloat64(argument(8), true);
    case "n": return null;
    default: throw new Error(`json_pack() has no "${token}" in the page`);
    }
  }

  return value();
}

// Resolves to the functions of module.h, which take and return plain values.
async function loadModule() {
  const values = [undefined];
  const handle = (value) => (value === undefined ? 0
                                                 : (values.push(value) - 1) << 3 | jsonType(value));
  const valueOf = (json) => values[json >>> 3];
  const as = (json, type) => ((json & 7) === type ? valueOf(json) : undefined);
  const strings = stringsOf(() => exports);
  const stringOf = (json) => ((json & 7) === STRING ? strings.copy(valueOf(json)) : undefined);

  const jansson = {
    json_object_get: (json, key) => handle(as(json, OBJECT)?.[strings.literal(key)]),
    json_array_get: (json, index) => handle(as(json, ARRAY)?.[index]),
    json_array_size: (json) => as(json, ARRAY)?.length ?? 0,
    json_integer_value: (json) => BigInt(as(json, INTEGER)?.int64 ?? as(json, INTEGER) ?? 0),
    json_number_value: (json) => as(json, REAL) ?? Number(jansson.json_integer_value(json)),
    json_string_value: (json) => stringOf(json)?.address ?? 0,
    json_string_length: (json) => stringOf(json)?.length ?? 0,
    json_pack: (format, at) => handle(packed(
      strings.literal(format), new DataView(exports.memory.buffer), at, strings.read, valueOf)),
    json_object_set_new_nocheck: (json, key, value) => {
      valueOf(json)[strings.read(key)] = valueOf(value);
    },
    json_array_append_new: (json, value) => { valueOf(json).push(valueOf(value)); },
  };
  // The module makes a system call only to say that it has no memory left, and to exit.
  const system = new Proxy({}, { get: () => () => { throw new Error("out of memory"); } });
  const { instance: { exports } } = await WebAssembly.instantiate(
    bytesOf(byId("module").textContent), { jansson, wasi_snapshot_preview1: system });

  // No handle outlives the call that it was made for.
  function released(result) {
    values.length = 1;
    return result;
  }

  exports._initialize();
  return {
    lineDecode: (line) => released(exports.line_decode(handle(line))),
    lineFree: exports.line_free,
    sumAdd: exports.sum_add,
    sumTakeView: () => released(valueOf(exports.sum_take_view())),
    sumTakeGroups: (rows) => released(valueOf(exports.sum_take_groups(rows))),
  };
}
