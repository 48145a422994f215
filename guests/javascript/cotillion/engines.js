/** What the full engine has and the light one does not. The build and the running component both read this. */
export const FULL_ENGINE_GLOBALS = [
  ...["fetch", "Request", "Response", "Headers", "FormData", "Blob", "File", "crypto.subtle"],
  ...["ReadableStream", "WritableStream", "TransformStream", "CompressionStream", "DecompressionStream"],
  ...["TextDecoderStream", "TextEncoderStream", "AbortController", "AbortSignal", "EventTarget", "Event"],
];

export const USE_FULL_ENGINE = 'it needs the full engine: put "cotillion": { "engine": "full" } in package.json';
