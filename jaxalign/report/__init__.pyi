from .benchmark_list import format_datasets as format_datasets
from .layers import plot_layers as plot_layers
from .page import write_report as write_report
from .pairs import print_pairs as print_pairs
from .regions import plot_regions as plot_regions
from .terminal import format_comparisons as format_comparisons
from .terminal import format_shares as format_shares
from .terminal import print_result as print_result
