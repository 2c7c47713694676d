// Upload of files and directories to the data directory.

import { uploadFile } from "../api.js";
import { formatBytes, formatCount, formatNames } from "../format.js";
import { useAction, useEffect, useRef, useResource, useState } from "../hooks.js";
import { Button, ErrorNotice, html, WarningNotices } from "./ui.js";

/** Return a directory name for loose files, so that the frames of two uploads never form one video. */
export const createBatchName = () => new Date().toLocaleString("sv").replaceAll(":", "-");

/** A button that opens the file dialog. `inputProps` are attributes of the file input. */
export function FileButton({ label, onFiles, disabled, ...inputProps }) {
  const inputRef = useRef();
  function handleChange({ target }) {
    const files = [...target.files];
    target.value = ""; // so that the same file can be chosen again
    if (files.length) onFiles(files);
  }
  return html`
    <${Button} icon="upload" disabled=${disabled} onClick=${() => inputRef.current.click()}>${label}<//>
    <input hidden type="file" aria-label=${label} ref=${inputRef} onChange=${handleChange} ...${inputProps} />
  `;
}

/** Return `{ file, path }` for each file in or below a dropped `FileSystemEntry`. */
async function readEntry(entry) {
  if (entry.isFile)
    return [
      { file: await new Promise((...callbacks) => entry.file(...callbacks)), path: entry.fullPath.slice(1) },
    ];
  const [reader, files] = [entry.createReader(), []];
  // Each call returns only a batch of the entries.
  for (;;) {
    const batch = await new Promise((...callbacks) => reader.readEntries(...callbacks));
    if (!batch.length) return files;
    for (const child of batch) files.push(...(await readEntry(child)));
  }
}

/** Return the dropped files. It must be called during the drop event, after which the items are invalid. */
async function readDroppedFiles({ items }) {
  const readItem = (item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry ? readEntry(entry) : [{ file, path: file.name }];
  };
  return (await Promise.all([...items].filter(({ kind }) => kind === "file").map(readItem))).flat();
}

/** Accepts files dropped anywhere on the page. `onUploaded(names)` receives their names in the data directory. */
export function UploadArea({ onUploaded }) {
  const about = useResource("/about").data;
  const { runAction, busy, error } = useAction();
  const [progress, setProgress] = useState(null);
  const [warnings, setWarnings] = useState([]);
  const controller = useRef();

  async function uploadFiles(entries) {
    const isSupported = ({ file, path }) =>
      !/(^|\/)(\.|~\$)/.test(path) &&
      about.upload_suffixes.some((suffix) => file.name.toLowerCase().endsWith(suffix));
    const { true: accepted = [], false: skipped = [] } = Object.groupBy(entries, isSupported);
    const skippedNames = formatNames(
      skipped.map(({ file }) => file.name),
      "file",
    );
    setWarnings(skipped.length ? [`Not a video or a table, so not uploaded: ${skippedNames}.`] : []);
    const oversized = accepted.find(({ file }) => file.size > about.max_upload_bytes);
    if (oversized)
      throw new Error(`${oversized.path} is over the limit. Copy it into ${about.data} instead.`);
    const totalBytes = accepted.reduce((sum, { file }) => sum + file.size, 0);
    const [batchName, names, { signal }] = [
      createBatchName(),
      [],
      (controller.current = new AbortController()),
    ];
    let sentBytes = 0;
    try {
      for (const { file, path } of accepted) {
        const onProgress = (byteCount) =>
          setProgress({
            value: sentBytes + byteCount,
            max: totalBytes,
            text: `${names.length} of ${formatCount(accepted.length, "file")}`,
          });
        onProgress(0);
        names.push(
          (await uploadFile(file, path.includes("/") ? path : `${batchName}/${path}`, { onProgress, signal }))
            .name,
        );
        sentBytes += file.size;
      }
    } catch (error) {
      const cause = signal.aborted ? "The upload was cancelled." : error.message;
      throw new Error(`${cause} Only ${names.length} of ${formatCount(accepted.length, "file")} arrived.`);
    } finally {
      setProgress(null);
    }
    await onUploaded(names);
  }
  const uploadChosenFiles = (files) =>
    runAction(() => uploadFiles(files.map((file) => ({ file, path: file.webkitRelativePath || file.name }))));

  const isReady = Boolean(about) && !busy;
  useEffect(() => {
    const listeners = new AbortController();
    function handleDrop(event) {
      event.preventDefault();
      if (isReady) runAction(async () => uploadFiles(await readDroppedFiles(event.dataTransfer)));
    }
    addEventListener("dragover", (event) => event.preventDefault(), { signal: listeners.signal });
    addEventListener("drop", handleDrop, { signal: listeners.signal });
    if (busy)
      addEventListener("beforeunload", (event) => event.preventDefault(), { signal: listeners.signal });
    return () => listeners.abort();
  }, [isReady, busy]);
  return html`
    <div class="upload-area">
      ${
        progress
          ? html`
              <progress aria-label="Upload" value=${progress.value} max=${progress.max} />
              <small>${progress.text}, ${formatBytes(progress.value)} of ${formatBytes(progress.max)}</small>
              <${Button} onClick=${() => controller.current.abort()}>Cancel the upload<//>
            `
          : html`
              <div class="row">
                <${FileButton}
                  multiple
                  label="Upload files"
                  disabled=${!isReady}
                  onFiles=${uploadChosenFiles}
                />
                <${FileButton}
                  webkitdirectory
                  label="Upload a folder"
                  disabled=${!isReady}
                  onFiles=${uploadChosenFiles}
                />
              </div>
              <small>
                ${about && `Or drop them here. Each file may have up to ${formatBytes(about.max_upload_bytes)}.`}
              </small>
            `
      }
    </div>
    <${ErrorNotice} error=${error} />
    <${WarningNotices} messages=${warnings} />
  `;
}
