#include "cli/json.h"

#include <cmath>
#include <fstream>

#include "cli/hunt/report/hunt_report.h"
#include "cli/json_values.h"
#include "cli/replay/replayer.h"
#include "cli/snapshot.h"
#include "trace/places.h"

namespace strata::detail {
namespace {

using hunting::Difference;
using hunting::Finding;
using hunting::HuntReport;
using hunting::HuntResult;
using hunting::Reader;
using hunting::Suspicion;

constexpr int kHuntFormatVersion = 1;

Json as_json(const std::optional<Interval>& interval) {
  return interval ? Json{{"first", interval->first}, {"last", interval->last}} : Json();
}

Json as_json(SiteId id, const SourceStack& stack) {
  Json json{{"site", format_site(id)}};
  json.update(stack_as_json(stack));
  return json;
}

Json as_json(const Difference& difference, std::uint8_t fill) {
  return {{"fill", fill},
          {"where", difference.where},
          {"before", difference.before},
          {"after", difference.after}};
}

Json as_json(const HuntReport::Reading& reading) {
  const Reader& reader = reading.reader;
  const char* kind = reader.kind == Reader::Kind::kGraph ? "graph" : "kernel";
  if (reader.kind == Reader::Kind::kCopy) kind = "copy";
  return {{"kind", kind},
          {"kernel", or_null(reading.name)},
          {"symbol", or_null(reader.kernel)},
          {"file", or_null(reader.file)},
          {"line", reader.line == 0 ? Json() : Json(reader.line)},
          {"launch", stack_as_json(reading.launched_at)}};
}

Json as_json(const HuntReport::Other& other) {
  const WatchedRead& read = other.read.read;
  Json json = as_json(read.site, other.stack);
  json["harmless"] = other.read.is_harmless;
  json["size"] = read.block_bytes;
  json["allocation"] = read.allocation;
  json["bytes"] = as_json(std::optional(read.bytes));
  json["reader"] = as_json(other.reading);
  return json;
}

Json as_json(const HuntReport::Culprit& culprit) {
  const Finding& finding = culprit.finding;
  Json json = as_json(finding.site.id, culprit.stack);
  json["place"] = finding.site.place;
  json["size"] = finding.block_bytes != 0 ? finding.block_bytes : finding.site.most_bytes;
  json["processes"] = finding.site.processes;
  json["site_allocations"] = finding.site.allocations;
  json["allocations"] = as_json(finding.allocations);
  json["bytes"] = as_json(finding.bytes);
  json["bytes_in"] = finding.bytes ? as_json(std::optional(finding.examined)) : Json();
  json["bytes_from_watch"] = finding.bytes_are_watched;
  json["reader"] = culprit.reading ? as_json(*culprit.reading) : Json();
  json["found_by"] = finding.watched ? "watch" : "search";
  json["change"] = as_json(finding.difference, finding.poison);
  json["needs_sites"] = Json::array();
  for (const SiteId other : finding.accomplices) json["needs_sites"].push_back(format_site(other));
  json["confirmed"] = true;  // What is not is in "unresolved".
  json["named_after_runs"] = finding.named_after_runs;
  json["runs_to_confirm"] = finding.runs_to_confirm;
  json["runs_to_narrow"] = finding.runs_to_narrow;
  json["reproduce"] = culprit.command;
  return json;
}

Json as_json(const HuntReport& report, const Suspicion& suspicion) {
  Json suspects = Json::array();
  for (const auto& [id, stack] : report.suspects) suspects.push_back(as_json(id, stack));
  return {{"change", as_json(suspicion.difference, suspicion.poison)},
          {"confirmed", suspicion.is_confirmed},
          {"suspect_count", suspicion.suspects.size()},
          {"suspects", suspects},
          {"reproduce", report.suspicion_command}};
}

const char* name_of(HuntResult::Verdict verdict) {
  if (verdict == HuntResult::Verdict::kClean) return "clean";
  return verdict == HuntResult::Verdict::kDependsOnFill ? "depends_on_fill" : "cannot_tell";
}

void add_figures(const PlaceReplay& replay, const std::optional<Snapshot>& snapshot, Json& json) {
  const ReplayResult& result = replay.result;
  json["peak_live_bytes"] = replay.peak_live_bytes;
  json["peak_reserved_bytes"] = result.total.peak_reserved_bytes;
  json["peak_device_bytes"] = result.peak_device_bytes;
  json["ns_per_pair"] = result.failure ? Json() : Json(std::round(result.ns_per_pair * 10) / 10);
  if (snapshot) {
    const PyTorchFigures& pytorch = snapshot->places.at(replay.place);
    json["pytorch_peak_allocated_bytes"] = pytorch.peak_allocated_bytes;
    json["pytorch_peak_reserved_bytes"] = or_null(pytorch.peak_reserved_bytes);
    json["saved_bytes"] =
        result.failure ? Json() : or_null(pytorch.saved_bytes(result.total.peak_reserved_bytes));
  }
  if (result.total.peak_spilled_bytes != 0)
    json["peak_spilled_bytes"] = result.total.peak_spilled_bytes;
  if (!result.tags.empty()) json["peak_awake_bytes"] = replay.peak_awake_bytes;
  for (const auto& [name, peak] : result.tags) {
    json["tags"].push_back({{"tag", name},
                            {"peak_resident_bytes", peak.resident_bytes},
                            {"peak_sleeping_bytes", peak.sleeping_bytes}});
  }
  if (result.failure) return;
  json["cold_driver_calls"] = result.cold.driver_calls;
  json["warm_driver_calls"] = replay.warm(&Stats::driver_calls);
  json["warm_fences"] = replay.warm(&Stats::fences);
  if (replay.searched) json["min_memory_mb"] = result.limit_mb;
}

/// With a space after each colon and comma, which scripts that grep the line rely on. The library
/// offers those only with line breaks, and it escapes any that is inside a string. A tag's name
/// need not be valid UTF-8.
std::string on_one_line(const Json& json) {
  std::string line;
  for (const char letter : json.dump(0, ' ', false, Json::error_handler_t::replace)) {
    if (letter != '\n') {
      line += letter;
    } else if (line.ends_with(',')) {
      line += ' ';
    }
  }
  return line;
}

}  // namespace

std::string hunt_as_json(const HuntReport& report) {
  const HuntResult& result = report.result;
  Json findings = Json::array();
  for (const HuntReport::Culprit& culprit : report.culprits) findings.push_back(as_json(culprit));
  Json other_reads = Json::array();
  for (const HuntReport::Other& other : report.other_reads) other_reads.push_back(as_json(other));
  const Json json{{"version", kHuntFormatVersion},
                  {"verdict", name_of(result.verdict)},
                  {"stop_reason", or_null(result.stop_reason)},
                  {"runs", result.runs},
                  {"sites", result.sites},
                  {"fills", result.fills},
                  {"findings", findings},
                  {"unresolved", result.suspicion ? as_json(report, *result.suspicion) : Json()},
                  {"other_reads", other_reads},
                  {"watched", result.was_watched},
                  {"method", or_null(result.method)},
                  {"noise", result.noise},
                  {"notes", result.notes}};
  return as_document(json);
}

std::string replay_as_json(const Recording& recording, const std::string& device,
                           const std::vector<PlaceReplay>& places) {
  const auto& [trace, snapshot] = recording;
  const SkippedRows& skipped = trace.skipped;
  const auto fits = [](const PlaceReplay& replay) { return !replay.result.failure; };
  Json json{{"device", device},
            {"fits", std::all_of(places.begin(), places.end(), fits)},
            {"events", trace.events.size()},
            {"allocations", trace.allocations},
            {"streams", trace.streams.size()},
            {"skipped_rows", skipped.failed_allocations + skipped.empty_blocks +
                                 skipped.unknown_frees + skipped.unknown_uses +
                                 skipped.idle_sleeps + (skipped.cut_off_line != 0 ? 1 : 0)}};
  add_figures(places[main_place(trace)], snapshot, json);
  if (trace.version != 0) {
    for (const PlaceReplay& replay : places) {
      Json entry{{"place", replay.place}, {"fits", fits(replay)}, {"events", replay.events}};
      add_figures(replay, snapshot, entry);
      json["places"].push_back(entry);
    }
  }
  if (snapshot) json["notes"] = snapshot->notes;
  return on_one_line(json);
}

Snapshot snapshot_from_json(const std::string& path) {
  const Json json = Json::parse(std::ifstream(path));
  Snapshot snapshot{{}, json.at("notes").get<std::vector<std::string>>()};
  for (const auto& [name, place] : json.at("places").items()) {
    PyTorchFigures& figures = snapshot.places[name];
    figures.peak_allocated_bytes = place.at("peak_allocated");
    figures.has_history = place.at("has_history");
    const Json& reserved = place.at("peak_reserved");
    if (!reserved.is_null()) figures.peak_reserved_bytes = reserved.get<std::uint64_t>();
  }
  return snapshot;
}

}  // namespace strata::detail
