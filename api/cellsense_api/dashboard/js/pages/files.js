// Page that creates a run from videos or track tables in the data directory.

import { getAllPages } from "../api.js";
import { Checkbox, FieldErrors, Select, TextField } from "../components/forms.js";
import { JobList, useJobs } from "../components/jobs.js";
import { Button, Card, EmptyState, ErrorNotice, html, PageHeading } from "../components/ui.js";
import { UploadArea } from "../components/uploads.js";
import { parseNumber } from "../format.js";
import { useEffect, useForm, useResource, useResourceList, useState, useTick } from "../hooks.js";
import { translateMessage } from "../messages.js";
import { FilePreviews } from "./file-preview.js";

/**
 * Return the names of `files` that can share one run: videos or else tables, without a directory whose videos
 * are listed themselves.
 */
function selectCompatibleFiles(files) {
  const videos = files.filter(({ kind }) => kind === "video").map(({ name }) => name);
  const directories = new Set(videos.map((name) => name.slice(0, Math.max(name.lastIndexOf("/"), 0))));
  return videos.length ? videos.filter((name) => !directories.has(name)) : files.map(({ name }) => name);
}

export function Page() {
  const [uploadCount, setUploadCount] = useState(0);
  const files = useResourceList("/files", useTick(4000) + uploadCount).data;
  const [searchText, setSearchText] = useState("");
  const matchingFiles = files?.filter(({ name }) =>
    name.toLowerCase().includes(searchText.trim().toLowerCase()),
  );
  const [submission, setSubmission] = useState(null);
  const models = useResourceList("/models").data?.filter((model) => model.card) ?? [];
  const dataDirectory = useResource("/about").data?.data ?? "the data folder";
  const { values, updateValues, bindField } = useForm({ files: [] });
  const { jobs, startJob, removeJob, busy, error } = useJobs((job) => job.kind === "analyze");
  const suggestedName = values.files[0]
    ?.split("/")
    .at(-1)
    .replace(/(\.ome)?\.\w+$/, "")
    .replace(/[^\p{L}\p{N}]+/gu, "-")
    .slice(0, 60)
    .replace(/^-|-$/g, "");
  const runName = values.name || (suggestedName ? `${suggestedName}-run` : "");
  const createToggleHandler = (file) => (checked) =>
    updateValues({
      files: checked ? [...values.files, file] : values.files.filter((other) => other !== file),
    });

  // The selection is cleared when a job starts, and restored if it fails, so that a setting can be corrected.
  const failedJob = jobs.find((job) => job.id === submission?.id && job.state === "failed");
  useEffect(() => {
    if (failedJob && !values.files.length) updateValues({ files: submission.files, name: submission.name });
  }, [failedJob?.id]);
  const failureMessage =
    failedJob && String(values.files) === String(submission.files) ? failedJob.error : "";
  function handleStarted({ id }) {
    setSubmission({ id, files: values.files, name: values.name });
    updateValues({ files: [], name: "" });
  }
  async function selectUploadedFiles(names) {
    const paths = new Set(names.flatMap((name) => [name, name.slice(0, name.lastIndexOf("/"))]));
    const uploadedFiles = (await getAllPages("/files")).filter(({ name }) => paths.has(name));
    updateValues({ files: selectCompatibleFiles(uploadedFiles) });
    setUploadCount((count) => count + 1);
  }
  function handleSubmit(event) {
    event.preventDefault();
    const buildBody = () => ({
      name: runName,
      files: values.files,
      pixel_size_um: parseNumber(values.pixelSize, "Pixel size"),
      interval_s: parseNumber(values.interval, "Interval"),
      cell_diameter_um: parseNumber(values.diameter, "Cell diameter"),
      z: parseNumber(values.z, "Z plane"),
      ...Object.fromEntries(
        ["model", "plate", "channel", "time_axis", "columns"].map((key) => [key, values[key] || null]),
      ),
    });
    startJob("/analyses", buildBody, handleStarted);
  }
  return html`
    <div class="page">
      <${PageHeading} title="Analyse files">
        Videos, folders of frames and track tables in ${dataDirectory}. Your files are only read.
      <//>
      <div class="columns">
        <${Card} step="1" title="Files">
          <${UploadArea} onUploaded=${selectUploadedFiles} />
          ${
            files?.length
              ? html`
                  <div class="row">
                    <input
                      class="spacer"
                      type="search"
                      aria-label="Search files"
                      placeholder="Search"
                      onInput=${(event) => setSearchText(event.target.value)}
                    />
                    <${Button} onClick=${() => updateValues({ files: selectCompatibleFiles(matchingFiles) })}>
                      Select all
                    <//>
                    <${Button} disabled=${!values.files.length} onClick=${() => updateValues({ files: [] })}>
                      Select none
                    <//>
                  </div>
                  <ul class="list selectable">
                    ${matchingFiles.map(
                      (file) => html`
                        <li key=${file.name} class="row">
                          <${Checkbox}
                            label=${file.name}
                            value=${values.files.includes(file.name)}
                            onChange=${createToggleHandler(file.name)}
                          />
                          <span class="spacer" />
                          <small>${file.kind}</small>
                        </li>
                      `,
                    )}
                  </ul>
                `
              : html`
                  <${EmptyState} icon="folder-open" loading=${!files} title=${files && "No files yet"}>
                    ${files && `Upload videos or track tables, or copy them into ${dataDirectory}.`}
                  <//>
                `
          }
        <//>
        <div class="stack">
          ${
            values.files.length > 0 &&
            html`
              <${Card} title="How they will be read">
                <${FilePreviews}
                  files=${values.files}
                  selection=${{ channel: values.channel?.trim() || null, z: Number(values.z) || null, time_axis: values.time_axis || null }}
                />
              <//>
            `
          }
          <${Card} step="2" title="Settings">
            <${FieldErrors} message=${error?.message ?? translateMessage(failureMessage)}>
              <form class="stack" onSubmit=${handleSubmit}>
                <div class="fields">
                  <${TextField}
                    label="Pixel size"
                    unit="µm"
                    placeholder="from the file"
                    ...${bindField("pixelSize")}
                  />
                  <${TextField}
                    label="Interval"
                    unit="s"
                    placeholder="from the file"
                    ...${bindField("interval")}
                  />
                  <${TextField}
                    label="Cell diameter"
                    unit="µm"
                    placeholder="estimated"
                    ...${bindField("diameter")}
                  />
                  <${Select}
                    label="Model"
                    emptyLabel="None"
                    options=${models.map((model) => model.name)}
                    ...${bindField("model")}
                  />
                </div>
                <details>
                  <summary>Channels, columns and plate layout</summary>
                  <div class="fields">
                    <${TextField} label="Channel" placeholder="name or number" ...${bindField("channel")} />
                    <${TextField} label="Z plane" unit="" placeholder="from 1" ...${bindField("z")} />
                    <${Select}
                      label="Time axis"
                      emptyLabel="As the file says"
                      options=${["t", "z", "c"]}
                      ...${bindField("time_axis")}
                    />
                    <${TextField}
                      label="Columns"
                      placeholder="track_id=Cell,x=PosX"
                      ...${bindField("columns")}
                    />
                    <${Select}
                      label="Plate layout"
                      emptyLabel="None"
                      ...${bindField("plate")}
                      options=${(files ?? []).filter((file) => file.kind === "table").map((file) => file.name)}
                    />
                  </div>
                </details>
                <div class="row bottom">
                  <${TextField}
                    label="Name of the run"
                    placeholder=${runName}
                    maxlength="80"
                    ...${bindField("name")}
                  />
                  <${Button} type="submit" primary busy=${busy} disabled=${!values.files.length}>Analyse<//>
                </div>
                <${ErrorNotice} error=${error} />
              </form>
            <//>
          <//>
          ${
            jobs.length > 0 &&
            html`
              <${Card} title="Analyses"><${JobList} jobs=${jobs} removeJob=${removeJob} /><//>
            `
          }
        </div>
      </div>
    </div>
  `;
}
